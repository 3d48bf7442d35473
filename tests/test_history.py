"""`envkit history` and `envkit rollback`."""

import shutil

import pytest
from support import in_full_run

NAME = "tiny-1.0-gpu"
VERSION = "import middle; print(middle.VERSION)"


@pytest.fixture
def changed(made):
    made.envkit("add", NAME, "middle<2")
    made.envkit("add", NAME, "middle>=2")
    return made


def test_history_lists_the_changes_newest_first(changed):
    rows = changed.json("history")
    assert [(each["revision"], each["action"], each["current"]) for each in rows] == [
        (3, "add", True),
        (2, "add", False),
        (1, "create", False),
    ]
    assert rows[0]["versions"] == [{"package": "middle", "before": "1.0", "after": "2.0"}]
    assert "middle 1.0 -> 2.0" in changed.envkit("history", NAME).stdout


def test_a_rollback_to_a_kept_build_needs_no_network_and_can_be_repeated(changed, registry):
    registry.requests.clear()
    assert changed.json("rollback", "--dry-run")["rolled_back"] is False
    assert changed.prints(NAME, VERSION) == "2.0"
    assert changed.json("rollback")["revision"] == 2
    assert (changed.prints(NAME, VERSION), changed.json("info")["packages"]) == (
        "1.0",
        ["middle<2"],
    )
    assert changed.json("rollback")["revision"] == 1
    assert "no earlier state" in changed.json("rollback", status=1)["error"]
    changed.envkit("rollback", "--to", "3")
    assert (changed.prints(NAME, VERSION), registry.requests) == ("2.0", [])
    assert "no revision 99" in changed.json("rollback", "--to", "99", status=2)["error"]


@pytest.mark.parametrize("loss", [*in_full_run("clean", "damage"), "purge"])
def test_a_build_that_is_gone_is_made_again_from_its_lock(changed, loss):
    if loss == "clean":
        changed.envkit("clean")
    elif loss == "damage":
        earlier = changed.json("history")[1]["build"]
        changed.run("find", earlier, "-name", "middle.py", "-delete")
    else:
        shutil.rmtree(changed.scratch / "envkit")
    changed.envkit("rollback", NAME)
    assert changed.prints(NAME, VERSION) == "1.0"


def test_a_rollback_undoes_force_with_pips_packages(changed):
    changed.pip(NAME, "install", "addon==1.0")
    changed.envkit("create", "tiny-1.0-cpu", "--name", NAME, "--kind", "target", "--force")
    changed.envkit("rollback")
    info = changed.json("info")
    assert (info["entry"], info["kind"], info["unlocked"]) == (NAME, "venv", {"addon": "1.0"})


def test_a_rollback_keeps_the_users_newer_code(made):
    def write(version):
        package = made.site_packages(NAME) / "mine"
        package.mkdir(exist_ok=True)
        (package / "draft").write_text(f"VERSION = {version}")
        (package / "draft").replace(package / "__init__.py")

    write(1)
    made.envkit("run", NAME, "--", "python", "-c", "import mine")
    made.envkit("add", NAME, "middle")
    write(22)
    assert "Set aside" not in made.envkit("rollback").stderr
    assert made.prints(NAME, "import mine; print(mine.VERSION)") == "22"


def test_a_rollback_passes_over_a_repair(changed):
    (changed.site_packages(NAME) / "middle.py").unlink()
    changed.envkit("repair")
    changed.envkit("rollback")
    assert changed.prints(NAME, VERSION) == "1.0"


def test_only_two_replaced_builds_wait_for_a_rollback(changed):
    changed.envkit("add", NAME, "addon")
    assert [bool(each["build"]) for each in changed.json("history")] == [True, True, True, False]
    assert len(changed.builds()) == 3
