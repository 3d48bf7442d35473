"""Locks and bundles on another account. tests/real gives the other formats to their own tools."""

import shutil
import tarfile

import pytest
import tiny
from support import CHECKOUT, Account, need, need_root

from envkit.locks.bundle import lock_in
from envkit.locks.lock import read_lock

NAME = "tiny-1.0-gpu"


@pytest.fixture
def exporter(member):
    source = tiny.write_project(member.folder / "source", "mine")
    extras = ("--with", "middle<2", "--with", "pure", "--with", source)
    member.envkit("create", NAME, "--kind", "target", *extras)
    return member


@pytest.fixture
def other(member):
    """Without the lab's matrix file."""
    variables = member.variables | {
        "ENVKIT_MATRIX": None,
        "SCRATCH": member.folder / "other/scratch",
    }
    return Account(member.folder / "other", variables=variables)


def summary_of(account):
    info = account.json("info")
    return {key: info[key] for key in ("entry", "kind", "packages", "locked", "unlocked")}


def test_a_lock_gives_the_same_packages(exporter, other):
    lock = exporter.folder / "saved on windows"
    lock.write_bytes(exporter.envkit("export").stdout.replace("\n", "\r\n").encode("utf-16"))
    assert other.json("create", "--file", lock)["changes"] == []
    assert summary_of(other) == summary_of(exporter)
    assert other.json("create", "--file", lock)["created"] is False
    assert (
        "locks tiny-1.0-gpu"
        in other.json("create", "tf-2.4-gpu", "--file", lock, status=2)["error"]
    )
    more = other.json("create", "--file", lock, "--with", "addon", "--name", "more")
    assert len(more["packages"]) == 4


def test_the_lock_in_the_home_directory_restores_sources_too(exporter):
    before = summary_of(exporter)
    shutil.rmtree(exporter.scratch / "envkit")
    fix = exporter.findings(status=1)["environment"]["fix"]
    exporter.envkit(*fix.split()[1:])
    assert summary_of(exporter) == before


def test_a_bundle_installs_without_a_network(exporter, other):
    need_root()
    bundle = exporter.json("export", "--format", "bundle")["path"]
    shutil.rmtree(exporter.folder / "source")
    other.command = [need("unshare"), "--net", *other.command]
    other.envkit("create", "--file", exporter.home / bundle)
    assert summary_of(other) == summary_of(exporter)
    assert other.envkit("run", NAME, "--", "pure-tool").stdout == "tool\n"


def test_a_package_is_left_out_of_a_bundle_that_then_still_repairs(exporter, other):
    bundle = exporter.home / exporter.json("export", "--format", "bundle")["path"]
    other.envkit("create", "--file", bundle, "--without", "middle")
    assert not (other.environment(NAME) / "middle.py").exists()
    (other.environment(NAME) / "helper.py").unlink()
    other.envkit("repair", "--bundle", bundle)
    assert "middle" not in other.json("info")["locked"]["pypi"]


def test_a_damaged_bundle_is_refused(exporter, other):
    bundle = exporter.folder / "whole.tar"
    exporter.envkit("export", "-o", bundle)
    content = bundle.read_bytes()
    with tarfile.open(bundle) as archive:
        members = archive.getmembers()[2:]
    assert {each.name.split("/")[0] for each in members} == {"built", "conda", "pypi"}
    for kind in ("built", "conda", "pypi"):
        member = next(each for each in members if each.name.startswith(kind))
        bundle.write_bytes(content[: member.offset_data] + b"!" + content[member.offset_data + 1 :])
        assert f"{member.name} in" in other.json("create", "--file", bundle, status=1)["error"]
    bundle.write_bytes(content[: members[-1].offset])
    assert "cut short" in other.json("create", "--file", bundle, status=1)["error"]
    bundle.write_bytes(content[: members[-1].offset_data + 9])
    assert "is damaged" in other.json("create", "--file", bundle, status=2)["error"]
    assert other.json("list") == []


def test_a_bundle_writes_nothing_outside_its_directory(made, other):
    made.envkit("export", "-o", "sound.tar")
    target, link = made.folder / "escaped", tarfile.TarInfo("pypi")
    link.type, link.linkname = tarfile.SYMTYPE, str(made.folder)
    for name in (f"pypi/{'../' * 20}{target}", str(target), "pypi/escaped"):
        shutil.copy(made.home / "sound.tar", made.home / "odd.tar")
        with tarfile.open(made.home / "odd.tar", "a") as archive:
            if name == "pypi/escaped":
                archive.addfile(link)
            archive.addfile(tarfile.TarInfo(name))
        error = other.json("create", "--file", made.home / "odd.tar", status=1)
        assert ("odd.tar" in error["error"], target.exists()) == (True, False)


def test_a_file_is_replaced_only_with_force(made):
    file = made.home / "requirements.txt"
    file.write_text("mine")
    made.envkit("export", "-o", file, status=1)
    made.envkit("export", "-o", file, "--force", "--dry-run")
    assert file.read_text() == "mine"
    made.envkit("export", "-o", file, "--force")
    assert "tiny==1.0.0 \\\n    --hash=sha256:" in file.read_text()
    assert "Did you mean colab" in made.json("export", "--format", "collab", status=2)["hint"]


def test_stored_files_still_open():
    lock = read_lock(CHECKOUT / "tests/stored/v2/lock.toml")
    assert (lock.version, lock.origin.kind, lock.origin.decoded_entry.name) == (2, "target", NAME)
    assert [each.source for each in lock.pypi if each.source] == ["mine @ file:///lab/source"]
    assert lock_in(CHECKOUT / "tests/stored/v1/bundle.tar").entry == "tiny-1.0-cpu"
