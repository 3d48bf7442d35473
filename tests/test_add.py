"""`envkit add`, and what pip does to an environment."""

import sys

import pytest
import tiny
from support import files_under, in_full_run

NAME = "tiny-1.0-gpu"


def pip(account, *arguments, **keywords):
    """Real pip, on the environment's Python: the tiny index has only a stand-in."""
    python = account.environment(NAME) / "bin/python"
    command = (sys.executable, "-m", "pip", "--python", python, "install", *arguments)
    return account.envkit("run", NAME, "--", *command, PIP_CONFIG_FILE="/dev/null", **keywords)


def test_it_resolves_under_the_entrys_pins_and_updates_both_locks(made):
    own = made.environment(NAME) / "etc/mine.txt"
    own.parent.mkdir(exist_ok=True)
    own.write_text("kept")
    added = made.json("add", NAME, "addon")
    assert added["versions"] == [{"package": "addon", "before": None, "after": "1.0"}]
    made.envkit("run", NAME, "--", "python", "-c", "import addon, tiny")
    assert own.read_text() == "kept"
    at_home = made.home / f".local/state/envkit/envs/{NAME}/lock.toml"
    assert at_home.read_text() == (made.environment(NAME) / ".envkit/lock.toml").read_text()
    assert 'name = "addon"' in at_home.read_text()
    assert "has that already" in made.envkit("add", NAME, "addon").stdout


def test_a_later_version_replaces_an_earlier_wish_and_others_stay(made):
    made.envkit("add", NAME, "middle==1.0", "addon")
    added = made.json("add", NAME, "middle>=2")
    assert added["packages"] == ["addon", "middle>=2"]
    assert added["versions"] == [{"package": "middle", "before": "1.0", "after": "2.0"}]
    assert len(list(made.environment(NAME).glob("lib/*/site-packages/middle-*"))) == 1


@pytest.mark.parametrize(
    ("package", "message"),
    [
        ("addon>=2", "Cannot find packages"),
        ("middle", "Cannot install"),
        ("poison", "Importing Tiny"),
        ("broken", "does not import"),
    ],
)
def test_a_failure_leaves_everything_as_it_was(made, registry, package, message):
    places = (made.environment(NAME).resolve().parent, made.home)
    before = [files_under(place) for place in places], made.json("info")
    if package == "middle":
        other = next(registry.root.glob("simple/middle/middle-2.0*")).read_bytes()
        registry.swaps["middle-2.0"] = other + b"\0"
    assert message in made.json("add", NAME, package, status=1)["error"]
    assert ([files_under(place) for place in places], made.json("info")) == before


def test_anyway_keeps_what_does_not_import_here(made):
    assert made.json("add", NAME, "broken", "--anyway")["packages"] == ["broken"]


def test_the_old_build_stays_for_running_jobs_until_clean(made):
    old = made.environment(NAME).resolve()
    made.envkit("add", NAME, "addon")
    made.envkit("create", "tiny-1.0-cpu", "--kind", "venv")
    assert (old / "activate").exists()
    made.envkit("clean")
    assert not old.exists()
    made.envkit("add", NAME, "middle")
    made.envkit("remove", NAME, "--yes")
    assert list(old.parent.glob(f"{NAME}*")) == []


@pytest.mark.parametrize("prefix", [*in_full_run("plain"), "with space"])
def test_pip_is_constrained_and_its_packages_can_be_locked(member, prefix):
    member.scratch /= prefix
    member.envkit("create", NAME, "--kind", "venv", "--prefix", member.scratch)
    assert "helper<2" in pip(member, "helper==2.0", status=1).stdout
    pip(member, "--upgrade", "addon", "left")
    assert member.json("info")["unlocked"] == {"addon": "1.0", "left": "1.0", "middle": "1.0"}
    assert "is left out (addon, left, middle)" in member.envkit("export").stderr
    assert member.json("add", NAME, "--installed")["packages"] == ["addon==1.0", "left==1.0"]
    info = member.json("info")
    assert (info["unlocked"], info["locked"]["pypi"]["middle"]) == ({}, "1.0")


def test_what_pip_has_from_elsewhere_is_never_lost(made):
    wheel = tiny.write_wheel(made.folder / "wheels", "labtool", "1.0", {"labtool.py": ""})
    pip(made, "--find-links", wheel.parent, "labtool")
    assert "pip uninstall labtool" in made.json("add", NAME, "addon", status=1)["hint"]
    made.envkit("add", NAME, "addon", wheel)
    made.envkit("run", NAME, "--", "python", "-c", "import addon, labtool")


def test_an_editable_folder_can_become_a_copy(made):
    folder = tiny.write_project(made.folder / "mine", "mine")
    made.envkit("add", NAME, "-e", folder)
    assert made.json("add", NAME, folder)["packages"] == [folder.as_uri()]


def test_a_dry_run_needs_no_network_and_changes_nothing(made, registry):
    registry.requests.clear()
    assert made.json("add", NAME, "sklearn", "--dry-run")["packages"] == ["scikit-learn"]
    assert (registry.requests, made.json("info")["packages"]) == ([], [])
    assert made.json("add", NAME, "ruamel.yaml", "--dry-run")["packages"] == ["ruamel.yaml"]
    assert "second copy" in made.json("add", NAME, "Tiny", status=2)["error"]
