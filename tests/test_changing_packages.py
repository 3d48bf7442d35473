"""Removing and upgrading packages, following a file, and what pip changed."""

import pytest
from support import in_full_run

NAME = "tiny-1.0-gpu"
VERSION = "import middle; print(middle.VERSION)"


def locked(account):
    return account.json("info", NAME)["locked"]["pypi"]


def test_remove_takes_out_a_package_and_what_only_it_needed(made):
    made.envkit("add", NAME, "left", "addon")
    told = made.json("add", NAME, "--remove", "Left")
    assert told["packages"] == ["addon"]
    assert [(each["package"], each["after"]) for each in told["versions"]] == [
        ("left", None),
        ("middle", None),
    ]
    assert not (made.site_packages(NAME) / "middle.py").exists()


def test_remove_says_why_a_package_stays(made):
    made.envkit("add", NAME, "left", "middle")
    assert "middle stays installed" in made.envkit("add", NAME, "--remove", "middle").stderr
    assert "needs it" in made.json("add", NAME, "--remove", "helper", status=1)["error"]
    assert "Did you mean left" in made.json("add", NAME, "--remove", "lefft", status=2)["hint"]


@pytest.mark.parametrize("options", [("--upgrade", "middle"), ("--upgrade-all",)], ids=str)
def test_upgrade_lifts_a_pin_and_a_dry_run_shows_the_versions(made, options):
    made.envkit("add", NAME, "middle==1.0")
    build = made.environment(NAME).resolve()
    moved = [{"package": "middle", "before": "1.0", "after": "2.0"}]
    assert made.json("add", NAME, *options, "--dry-run")["versions"] == moved
    assert made.environment(NAME).resolve() == build
    assert made.json("add", NAME, *options)["versions"] == moved
    assert "Nothing newer" in made.envkit("add", NAME, *options).stdout


def test_upgrade_keeps_within_a_range_and_the_frameworks_pins(made):
    made.envkit("add", NAME, "middle<2", "addon")
    assert made.json("add", NAME, "--upgrade-all", "--upgrade", "helper")["versions"] == []
    assert "another entry" in made.json("add", NAME, "--upgrade", "tiny", status=1)["error"]


def test_a_requirements_file_is_followed_and_other_packages_stay(member):
    file = member.home / "requirements.txt"
    file.write_text("tiny\nleft\n")
    member.envkit("create", NAME, "--kind", "venv", "--file", file, "--with", "addon")
    file.write_text("tiny\nright\n")
    assert sorted(member.json("add", NAME, "-r", file)["packages"]) == ["addon", "right"]
    assert member.prints(NAME, VERSION) == "2.0"
    assert "has that already" in member.envkit("add", NAME, "-r", file).stdout


def test_the_progress_counts_only_what_is_new(made):
    assert "4 Python packages, 1 of them new" in made.envkit("add", NAME, "middle").stderr
    told = made.envkit("add", NAME, "--remove", "middle").stderr
    assert "3 Python packages (no download)" in told and "CUDA 11.0 (no download)" in told


@pytest.mark.parametrize("change", ["add", *in_full_run("repair")])
def test_what_pip_installed_upgraded_and_removed_is_shown_and_survives(made, change):
    made.envkit("add", NAME, "middle==1.0", "addon")
    made.pip(NAME, "install", "middle==2.0", "ipykernel")
    made.pip(NAME, "uninstall", "addon")
    info = made.json("info")
    assert info["unlocked"] == {"ipykernel": "1.0", "middle": "2.0"}
    assert info["uninstalled"] == ["addon"]
    assert (info["state"], made.json("repair")["repaired"]) == ("ready", False)
    if change == "add":
        made.envkit("add", NAME, "wheel")
        assert (locked(made)["middle"], "addon" in locked(made)) == ("2.0", False)
    else:
        (made.site_packages(NAME) / "helper.py").unlink()
        made.envkit("repair")
    made.envkit("clean")
    assert made.prints(NAME, f"import ipykernel, tiny; {VERSION}") == "2.0"
    assert not (made.site_packages(NAME) / "addon.py").exists()


def test_installed_locks_what_pip_removed(made):
    made.envkit("add", NAME, "addon")
    made.pip(NAME, "uninstall", "addon")
    assert made.json("add", NAME, "--installed")["packages"] == []
    assert "addon" not in locked(made)


def test_activation_keeps_uvs_cache_out_of_the_home(made):
    told = made.envkit("run", NAME, "--", "printenv", "UV_CACHE_DIR").stdout
    assert told == f"{made.scratch}/envkit/cache/uv\n"
