"""Two clusters share a home, and each has a scratch that the other cannot see."""

import contextlib
import shutil
from dataclasses import replace

import pytest
from support import in_full_run, need, need_root

CREATE = ("create", "tiny-1.0-gpu", "--kind", "venv", "--name", "e")


class Clusters:
    """Mounts one cluster's scratch at a time, by renaming it, and gives each a host name."""

    def __init__(self, account, paths):
        self.account, self.paths = account, paths
        for name in paths:
            (account.folder / f"unmounted-{name}").mkdir()

    @contextlib.contextmanager
    def on(self, name):
        path, unmounted = self.paths[name], self.account.folder / f"unmounted-{name}"
        host = [need("unshare"), "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]
        unmounted.rename(path)
        account = replace(
            self.account,
            command=[*host, *self.account.command],
            variables=self.account.variables | {"SCRATCH": path},
        )
        account.scratch = path
        yield account
        path.rename(unmounted)


@pytest.fixture(params=["equal paths", *in_full_run("different paths")])
def clusters(request, member):
    """Cluster a has the environment, with a package and a note."""
    need_root()
    second = "mount" if request.param == "equal paths" else "other-mount"
    clusters = Clusters(member, {"a": member.folder / "mount", "b": member.folder / second})
    with clusters.on("a") as a:
        a.envkit(*CREATE, "--with", "middle")
        (a.environment("e") / "notes.txt").write_text("mine")
    return clusters


def test_each_cluster_keeps_its_own_environment_and_record(clusters):
    with clusters.on("b") as b:
        b.envkit("create", "tiny-1.0-cpu", "--name", "e", "--with", "addon")
    with clusters.on("a") as a:
        assert a.json(*CREATE)["created"] is False
        assert [(each["entry"], each["state"]) for each in a.json("list")] == [
            ("tiny-1.0-gpu", "ready")
        ]
        assert (a.environment("e") / "notes.txt").read_text() == "mine"
        shutil.rmtree(a.scratch / "envkit")
        a.envkit("repair", "e")
        assert a.json("info", "e")["packages"] == ["middle"]
    with clusters.on("b") as b:
        shutil.rmtree(b.scratch / "envkit")
        b.envkit("repair", "e")
        assert b.json("info", "e")["packages"] == ["addon"]


def test_removing_it_on_the_other_cluster_claims_no_deletion(clusters):
    with clusters.on("b") as b:
        assert "Forgot" in b.envkit("remove", "e", "--yes").stdout
    with clusters.on("a") as a:
        assert a.json(*CREATE)["created"] is False
        assert a.json("info", "e")["packages"] == ["middle"]
