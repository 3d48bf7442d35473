"""After a purge of any shape, the command that envkit suggests gives a working environment."""

import re
import shutil

import pytest

NAME = "tiny-1.0-gpu"
CREATE = ("create", NAME, "--kind", "venv")
LIBRARY = ".envkit/conda/lib/libtinycuda.so.1"


def state(account):
    return account.json("list")[0]["state"]


def follow(account, text):
    account.envkit(*re.search(r"envkit (repair \S+)", text)[1].split())
    assert state(account) == "ready"


@pytest.mark.parametrize("file", ["lib/*/site-packages/helper.py", "pyvenv.cfg", LIBRARY])
def test_any_file_that_an_import_needs_is_missed_by_every_command(made, file):
    next(made.environment(NAME).glob(file)).unlink()
    assert state(made) == "damaged"
    assert "envkit repair" in made.envkit("run", NAME, "--", "true").stderr
    assert "envkit repair" in made.envkit("add", NAME, "addon", status=1).stderr
    assert "envkit repair" in made.envkit(*CREATE, status=1).stderr
    follow(made, made.envkit("doctor", "--quick", status=1).stdout)
    made.prints(NAME, "import ctypes, tiny; ctypes.CDLL('libtinyblas.so.1')")


def test_create_after_a_purge_keeps_the_lock_and_what_was_spared(made):
    env = made.environment(NAME)
    made.envkit("add", NAME, "addon")
    (env / "notes.txt").write_text("mine")
    made.run("find", f"{env}/", "-type", "f", "!", "-name", "notes.txt", "-delete")
    made.envkit(*CREATE)
    made.envkit("clean")
    made.prints(NAME, "import addon")
    assert (env / "notes.txt").read_text() == "mine"
    assert not (made.scratch / "envkit/replaced").exists()


def test_a_package_of_pips_that_lost_a_file_is_installed_again(made):
    made.pip(NAME, "install", "middle==1.0")
    (made.site_packages(NAME) / "middle.py").unlink()
    made.envkit("repair")
    assert made.prints(NAME, "import middle; print(middle.VERSION)") == "1.0"


def test_a_package_of_pips_of_which_only_directories_are_left_is_named(made):
    made.pip(NAME, "install", "middle==1.0")
    made.run("find", f"{made.environment(NAME)}/", "-type", "f", "-delete")
    assert "is lost: middle==1.0" in made.envkit("repair", NAME).stderr


def test_add_does_not_drop_such_a_package_silently(made):
    made.pip(NAME, "install", "--no-deps", "left")
    packages = made.site_packages(NAME)
    made.run("find", packages, "-path", "*/left*", "-type", "f", "-delete")
    assert "left==1.0" in made.envkit("add", NAME, "addon").stderr


def test_a_package_that_lost_its_record_is_not_installed_twice(made):
    made.envkit("add", NAME, "middle<2")
    (made.site_packages(NAME) / "middle-1.0.dist-info/RECORD").unlink()
    made.envkit("add", NAME, "middle>=2")
    assert [each.name for each in made.site_packages(NAME).glob("middle-*")] == [
        "middle-2.0.dist-info"
    ]


@pytest.mark.parametrize("lost", ["link", "marks", "cache"])
def test_no_build_is_left_behind_for_ever(made, lost):
    made.envkit("add", NAME, "middle")
    if lost == "link":
        made.environment(NAME).unlink()
        made.envkit(*CREATE)
    elif lost == "marks":
        made.run("find", made.scratch / "envkit/builds", "-maxdepth", "1", "-type", "f", "-delete")
    else:
        shutil.rmtree(made.scratch / "envkit/cache")
    made.envkit("remove", NAME, "--yes")
    made.envkit("clean")
    assert list((made.scratch / "envkit/builds").iterdir()) == []


def test_a_private_keras_directory_comes_back_private(made):
    shutil.rmtree(made.scratch / ".keras")
    made.envkit("run", NAME, "--", "true")
    assert (made.scratch / ".keras").stat().st_mode & 0o777 == 0o700
