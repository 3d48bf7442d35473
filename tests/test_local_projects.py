"""Handing over a lock or a bundle of an environment that has a local project."""

import shutil
import tomllib

import pytest
import tiny
from support import Account

from envkit.locks.local_sources import asks_for, portable_digest
from envkit.locks.lock import PypiPackage, read_lock
from envkit.projects.local_name import declared_name


@pytest.fixture
def project(member):
    """A project with an exported lock in it, of an environment that has it as editable."""
    project = tiny.write_project(member.home / "my proj", "mine")
    extras = ("--with", "middle<2", "--with", f"-e {project}[dev]")
    member.envkit("create", "tiny-1.0-cpu", "--kind", "venv", *extras)
    warning = member.envkit("export", "-o", project / "e.lock").stderr
    assert all(remedy in warning for remedy in ("relative", "-e DIR", "--without mine"))
    return project


@pytest.fixture
def other(member):
    variables = member.variables | {"SCRATCH": member.folder / "other/scratch"}
    return Account(member.folder / "other", variables=variables)


def test_a_lock_finds_the_project_beside_it_in_any_clone(member, project, other):
    lock, absolute = project / "e.lock", member.home / "absolute.lock"
    assert (tomllib.loads(lock.read_text())["version"], "file:/" in lock.read_text()) == (3, False)
    absolute.write_text(member.envkit("export").stdout)
    assert tomllib.loads(absolute.read_text())["version"] == 2
    assert read_lock(lock) == read_lock(absolute)
    digest = portable_digest(read_lock(lock), lock)

    clone = project.rename(other.home / "clone")
    (other.home / "link.lock").symlink_to(clone / "e.lock")
    created = other.json("create", "--file", "link.lock")
    assert created["packages"] == ["middle<2", f"-e {clone.as_uri()}[dev]"]
    assert portable_digest(read_lock(clone / "e.lock"), clone / "e.lock") == digest
    assert other.json("create", "--file", "clone/e.lock")["created"] is False
    assert "is not here" in other.json("create", "--file", absolute, status=1)["error"]


def test_a_lock_that_was_moved_alone_finds_the_project_where_it_was(project, other):
    shutil.copy(project / "e.lock", other.home)
    planned = other.json("create", "--file", "e.lock", "--dry-run")
    assert planned["packages"] == ["middle<2", f"-e {project.as_uri()}[dev]"]


def test_a_missing_project_is_noticed_first_and_each_remedy_works(project, other, registry):
    shutil.copy(project / "e.lock", other.home)
    shutil.rmtree(project)
    registry.requests.clear()
    create = ("create", "--file", "e.lock")
    for options in ((), ("--dry-run",)):
        hint = other.json(*create, *options, status=1)["hint"]
        assert ("--with '-e DIR'" in hint, "--without mine" in hint) == (True, True)
    assert registry.requests == []

    assert other.json(*create, "--without", "Mine", "--name", "less")["packages"] == ["middle<2"]
    assert "mine" not in other.json("info", "less")["locked"]["pypi"]
    copy = tiny.write_project(other.home / "elsewhere", "mine", "VERSION = 7\n")
    created = other.json(*create, "--with", "-e elsewhere", "--name", "own")
    assert created["packages"] == ["middle<2", f"-e {copy.as_uri()}[dev]"]
    code = "import mine, middle; print(mine.VERSION, middle.VERSION)"
    assert other.envkit("run", "own", "--", "python", "-c", code).stdout == "7 1.0\n"
    tiny.write_project(other.home / "unrelated", "unrelated")
    assert "mine comes from" in other.json(*create, "--with", "-e unrelated", status=1)["error"]


def test_an_export_leaves_out_what_it_is_told_to(member, project, other):
    assert "--without mine" in member.json("export", "-o", "e.tar", "--dry-run", status=1)["hint"]
    member.envkit("export", "-o", "e.tar", "--without", "mine")
    assert other.json("create", "--file", member.home / "e.tar")["packages"] == ["middle<2"]

    done = member.envkit("export", "-o", "e.lock", "--without", "mine", "--without", "middle")
    lock = tomllib.loads((member.home / "e.lock").read_text())
    assert (lock["version"], "requested" in lock, "local" in done.stderr) == (1, False, False)
    assert "Did you mean mine" in member.json("export", "--without", "mien", status=2)["hint"]
    assert "framework" in member.json("export", "--without", "tiny", status=2)["error"]


def test_create_leaves_a_package_out_of_a_projects_file(member):
    tiny.write_project(member.home / "source", "mine")
    (member.home / "requirements.txt").write_text("middle\naddon\n-e ./source\n")
    create = ("create", "tiny-1.0-cpu", "--dry-run", "--without", "addon", "--without", "mine")
    assert member.json(*create, "--file", "requirements.txt")["packages"] == ["middle"]
    assert "--file" in member.json(*create, status=2)["hint"]


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("pyproject.toml", '[tool.poetry]\nname = "My_Lib"', "my-lib"),
        ("setup.cfg", "[metadata]\nname = my.lib", "my-lib"),
        ("setup.py", "Extension(name='x')\nsetup(\n  version='1', name='my-lib',\n)", "my-lib"),
        ("setup.py", "setup(name='my' + SUFFIX)", None),
        ("pyproject.toml", "[project", None),
    ],
)
def test_a_projects_name_is_read_without_running_it(tmp_path, file, text, name):
    (tmp_path / file).write_text(text)
    assert declared_name(tmp_path) == name


@pytest.mark.parametrize(
    ("requirement", "source", "expected"),
    [
        ("file:///a/x.zip", "x @ file:///a/x.zip#sha256=00", True),
        ("-e file:///a/xy", "-e file:///a/x", False),
        ("git+ssh://git@a.test/x@fix/it", "x @ git+ssh://git@a.test/x@0a1b", True),
        (
            "git+https://a.test/x#subdirectory=y",
            "x @ git+https://a.test/x@0a#subdirectory=x",
            False,
        ),
    ],
)
def test_a_requested_url_is_matched_to_its_package(requirement, source, expected):
    package = PypiPackage(name="x", version="1", files=(), source=source)
    assert asks_for(requirement, package) is expected
