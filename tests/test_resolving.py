"""`envkit create --file`, where only the index can tell what must give way."""

import hashlib
import subprocess

import pytest
import tiny
from support import need

NAME = "tiny-1.0-gpu"


@pytest.fixture
def create(member):
    def create(text, *options, **keywords):
        (member.home / "requirements.txt").write_text(f"tiny\n{text}\n")
        arguments = ("create", "--file", "requirements.txt", "--kind", "venv", *options)
        return member.json(*arguments, **keywords)

    return create


def actions(created):
    return {change["package"]: change["action"] for change in created["changes"]}


def test_pins_give_way_only_where_they_must(member, create):
    text = "addon==2.0\nmiddle==1.0\nleft==9\nnative==1.0\npure==1.0\nlaptop-only==3"
    created = create(text)
    assert actions(created) == {
        **dict.fromkeys(["addon", "left", "native"], "loosen"),
        "laptop-only": "drop",
    }
    locked = member.json("info")["locked"]["pypi"]
    assert [locked[name] for name in ("addon", "middle", "native", "pure")] == [
        "1.0",
        "1.0",
        "2.0",
        "1.0",
    ]
    assert create(text)["created"] is False
    assert "with changes" in create(text, "--strict", status=1)["error"]


def test_strict_refuses_what_only_resolving_shows(member, create):
    assert "line 2: addon==2.0" in create("addon==2.0", "--strict", status=1)["detail"]
    assert member.json("list") == []


def test_a_real_conflict_names_its_two_lines(create):
    error = create("addon\nleft==1.0\npure\nright==1.0\nbroken", status=1)
    assert error["error"] == (
        "requirements.txt, line 3 and requirements.txt, line 5 cannot hold together."
    )
    assert "middle" in error["detail"]


def test_a_misspelt_name_is_not_dropped(create):
    assert "line 2: adon cannot be installed" in create("adon", status=1)["error"]


def test_constraints_and_hashes_hold(member, create, registry):
    (member.home / "limits.txt").write_text("middle<2\n")
    digest = hashlib.sha256(next(registry.root.glob("simple/left/*.whl")).read_bytes()).hexdigest()
    text = f"-c limits.txt\nmiddle\nleft==1.0 --hash=sha256:{digest}\nnative --hash=sha256:00"
    assert "none of the hashes" in create("addon==1.0 --hash=sha256:00", status=1)["error"]
    assert actions(create(text)) == {"native": "rewrite"}
    assert member.json("info")["locked"]["pypi"]["middle"] == "1.0"
    assert "middle<2" in member.json("add", NAME, "right", status=1)["detail"]


def test_a_package_that_does_not_import_is_a_warning(create):
    assert create("broken\naddon")["import_faults"] == {"broken": "ImportError: no display"}


def commit(folder):
    git = [need("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Change"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_git_folders_and_archives(member, create, registry):
    repository = tiny.write_project(member.folder / "repository", "helpers")
    first = commit(repository)
    mine = tiny.write_project(member.home / "my code", "mine")
    wheel = f"{registry.address}/simple/middle/middle-1.0-py3-none-any.whl"
    create(f"-e git+file://{repository}@main#egg=helpers\n-e './my code'\n{wheel}")
    lock = member.envkit("export").stdout
    assert f"helpers @ git+file://{repository}@{first}" in lock
    assert f"{wheel}#sha256=" in lock

    (mine / "mine.py").write_text("VERSION = 2\n")
    tiny.write_project(repository, "helpers", "VERSION = 2\n")
    commit(repository)
    member.envkit("add", NAME, "addon")
    code = "import helpers, middle, mine; print(helpers.VERSION, middle.VERSION, mine.VERSION)"
    assert member.envkit("run", NAME, "--", "python", "-c", code).stdout == "1 1.0 2\n"


def test_a_mirrors_password_is_used_and_never_stored(member, create, registry):
    registry.login = "me:s3cret"
    assert "wants a login" in create("addon", status=1)["hint"]
    address = registry.address.replace("//", "//me:s3cret@")
    member.variables |= {"PIP_INDEX_URL": f"{address}/simple", "CONDA_CHANNEL_ALIAS": address}
    printed = [create(f"addon\n{address}/simple/middle/middle-1.0-py3-none-any.whl?token=s3cret")]
    printed.append(member.json("add", NAME, "absent", status=1))
    printed += [
        member.json("export", "--format", each) for each in ("lock", "environment", "bundle")
    ]
    assert "s3cret" not in str(printed)
    # uv's own cache knows a file by its whole address.
    member.envkit("clean")
    files = [path for path in member.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"s3cret" in path.read_bytes()] == ["requirements.txt"]


def test_pips_and_condas_proxies_are_used(member, create, registry):
    mirror = "http://mirror.invalid"
    member.variables |= {"PIP_INDEX_URL": f"{mirror}/simple", "CONDA_CHANNEL_ALIAS": mirror}
    member.variables["PIP_PROXY"] = registry.address
    (member.home / ".condarc").write_text(f"proxy_servers: {{http: '{registry.address}'}}")
    create("addon")
    member.envkit("export", "--format", "bundle")
    assert all(path.startswith(mirror) for path in registry.requests)
    assert sum("tinycuda" in path for path in registry.requests) == 2
