"""What `create` makes, and where."""

import os
import pty
import subprocess
import time

import pytest
import tiny
from support import files_under

NAME = "tiny-1.0-gpu"
CREATE = ("create", NAME, "--kind", "venv")


@pytest.mark.parametrize("kind", ["venv", "target"])
@pytest.mark.parametrize("entry", ["tiny-1.0-gpu", "tiny-1.0-cpu"])
def test_it_makes_a_working_environment_at_the_contracts_path(member, entry, kind):
    output = member.envkit("create", entry, "--kind", kind, "--prefix", member.scratch).stdout
    path = member.environment(entry)
    assert f" {path}/activate" in output.splitlines()[-2]
    assert output.splitlines()[-1] == f"  envkit doctor {entry}"
    assert member.json("list") == [
        {"name": entry, "entry": entry, "kind": kind, "path": str(path), "state": "ready"}
    ]
    code = "import tiny, helper, os; print(tiny.__file__, helper.VERSION, os.PTH)"
    file, pinned, pth_ran = member.envkit("run", entry, "--", "python", "-c", code).stdout.split()
    assert file.startswith(f"{path.resolve()}/{'tiny' if kind == 'target' else 'lib'}/")
    assert (pinned, pth_ran) == ("1", "1")
    assert os.path.exists(member.json("info", entry)["interpreter"])


def test_only_small_records_and_the_link_land_in_home(made):
    files = [name for name in files_under(made.home) if not (made.home / name).is_dir()]
    folder = f".local/state/envkit/envs/{NAME}"
    snapshot = f"{made.environment(NAME).resolve().name}.json.gz"
    names = ("history.json", "lock.toml", "record.json", "storage.json", snapshot)
    assert files == [f"{folder}/{name}" for name in names]
    assert (made.home / ".keras").readlink() == made.scratch / ".keras"
    assert sorted(os.listdir(made.scratch / "envkit")) == ["builds", "cache", "envs"]


def test_files_carry_the_installs_date_and_have_bytecode(made):
    build = made.environment(NAME).resolve()
    assert min(path.lstat().st_mtime for path in build.rglob("*")) > time.time() - 3600
    assert list(build.glob("lib/*/site-packages/__pycache__/pip.*.pyc"))


def test_a_second_install_does_not_outdate_the_firsts_bytecode(made):
    [source] = made.environment(NAME).glob("lib/*/site-packages/helper.py")
    made.envkit(*CREATE, "--name", "second")
    log = made.envkit("run", NAME, "--", "python", "-B", "-v", "-c", "import helper").stderr
    assert f"matches {source.resolve()}" in log


def test_repeating_it_fetches_and_changes_nothing(made, registry):
    before = files_under(made.scratch)
    registry.requests.clear()
    assert "already" in made.envkit("create", "TINY-1.0-GPU").stdout
    assert made.json("create", NAME)["created"] is False
    assert (registry.requests, files_under(made.scratch)) == ([], before)


@pytest.mark.parametrize(
    "different",
    [
        ("tiny-1.0-cpu", "--name", NAME),
        (NAME, "--kind", "target"),
        (NAME, "--with", "addon"),
        (NAME, "--prefix", "../elsewhere"),
    ],
)
def test_a_different_request_for_a_taken_name_needs_force(made, different):
    build = made.environment(NAME).resolve()
    assert "--force" in made.envkit("create", *different, status=1).stderr
    assert made.environment(NAME).resolve() == build


def test_force_replaces_the_build(made):
    old = made.environment(NAME).resolve()
    made.envkit("create", NAME, "--kind", "target", "--force")
    assert made.json("info")["kind"] == "target"
    assert old.exists()
    made.envkit("clean")
    assert not old.exists()


def test_force_onto_another_prefix_moves_it(made):
    move = (*CREATE, "--force", "--prefix", made.folder / "group")
    assert made.json(*move, "--dry-run")["replaces"] == str(made.environment(NAME))
    assert f"replaces {made.environment(NAME)}" in made.envkit(*move).stderr
    assert [each["path"] for each in made.json("list")] == [
        f"{made.folder}/group/envkit/envs/{NAME}"
    ]
    assert files_under(made.scratch / "envkit/builds") == []


def test_extras_are_resolved_under_the_entrys_pins(member):
    member.envkit(*CREATE, "--with", "Addon")
    locked = member.json("info")["locked"]["pypi"]
    assert (locked["addon"], locked["helper"]) == ("1.0", "1.0")
    assert member.envkit("run", NAME, "--", "printenv", "TINY_ADDON").stdout == "1\n"


@pytest.mark.parametrize(("extra", "named"), [("addon>=2", "helper"), ("nonesuch", "nonesuch")])
def test_an_extra_that_cannot_be_had_is_explained(member, extra, named):
    assert named in member.envkit(*CREATE, "--with", extra, status=1).stderr
    assert member.json("list") == []


@pytest.mark.parametrize("folder", ["with space", "données", "a!b#c&d(e)*", "x/../y"])
@pytest.mark.parametrize("kind", ["venv", "target"])
def test_awkward_prefixes_work(member, folder, kind):
    member.envkit("create", NAME, "--kind", kind, "--prefix", member.folder / folder)
    assert member.findings("--quick")["library.libtinycuda.so.1"]["status"] == "pass"


def test_a_prefix_behind_a_link_works(member):
    (member.home / "scratch").symlink_to(member.scratch)
    member.envkit(*CREATE, "--prefix", "scratch")
    assert member.findings("--quick")["library.libtinycuda.so.1"]["status"] == "pass"
    assert "already" in member.envkit(*CREATE, "--prefix", member.scratch).stdout


@pytest.mark.parametrize("takes", [(), ("-type", "f")])
def test_a_purged_environment_is_listed_as_such_and_made_again(made, takes):
    made.run("find", made.scratch / "envkit", *takes, "-delete")
    assert made.json("list")[0]["state"] == "purged"
    assert "envkit repair" in made.envkit("run", NAME, "--", "true", status=1).stderr
    made.envkit(*CREATE)
    assert made.json("list")[0]["state"] == "ready"


def test_a_log_gets_plain_lines_and_a_terminal_gets_bars(member):
    log = member.envkit(*CREATE).stderr
    assert "Installed 3 Python packages\n" in log
    assert "Installed CUDA 11.0\n" in log
    assert "\x1b" not in log
    ours, theirs = pty.openpty()
    command = [*member.command, *CREATE, "--force"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, **member.options(TERM="xterm")):
        os.close(theirs)
        screen = b""
        while chunk := read_terminal(ours):
            screen += chunk
    os.close(ours)
    assert "━" in screen.decode()
    assert b"envkit doctor" in screen


def read_terminal(descriptor):
    try:
        return os.read(descriptor, 4096)
    except OSError:
        return b""


def test_remove_deletes_the_environment_and_nothing_that_it_links_to(made):
    data = made.folder / "data/results.txt"
    data.parent.mkdir()
    data.write_text("mine")
    (made.environment(NAME) / "data").symlink_to(data.parent)
    assert "--yes" in made.envkit("remove", NAME, status=2).stderr
    made.envkit("remove", NAME, "--dry-run")
    assert made.json("list")[0]["state"] == "ready"
    made.envkit("remove", NAME, "--yes")
    assert made.json("list") == []
    assert files_under(made.scratch / "envkit/builds") == []
    assert data.read_text() == "mine"


def test_clean_frees_the_caches_and_the_environment_still_works(made):
    [planned] = made.json("clean", "--dry-run")
    assert (made.scratch / "envkit/cache/uv").exists()
    assert made.json("clean") == [planned]
    assert planned["bytes"] > 0
    assert not (made.scratch / "envkit/cache/uv").exists()
    made.envkit("run", NAME, "--", "python", "-c", "import tiny")


def test_a_second_environment_shares_its_bytecode_and_a_spoiled_one_is_made_anew(made):
    made.envkit(*CREATE, "--name", "second")
    [code] = made.environment("second").glob("lib/*/site-packages/__pycache__/helper.*.pyc")
    assert code.stat().st_nlink == 3
    code.write_bytes(code.read_bytes()[:20])
    made.envkit(*CREATE, "--force")
    where = "import helper; print(helper.__spec__.loader.get_code('helper').co_filename)"
    assert made.envkit("run", NAME, "--", "python", "-c", where).stdout.endswith("/helper.py\n")


def test_slim_leaves_out_headers_and_tests_and_stays_so(member):
    assert "custom ops" in member.envkit(*CREATE, "--slim").stderr
    member.envkit("add", NAME, "addon")
    [package] = member.environment(NAME).glob("lib/*/site-packages/tiny")
    for _ in range(2):
        files = [each for each in files_under(package) if "__pycache__" not in each]
        assert files == ["__init__.py", "data.txt", "tests", "tests/helpers.py"]
        assert member.json("repair", "--dry-run")["missing"] == []
        (package / "data.txt").unlink()
        assert member.json("repair")["missing"] == [
            f"{package.relative_to(member.environment(NAME))}/data.txt"
        ]
    assert list(member.scratch.rglob("*.h")) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("environment.yml", "dependencies:\n  - python{}\n  - pip:\n    - tiny\n"),
        ("pyproject.toml", '[project]\nrequires-python = "{}"\ndependencies = ["tiny"]\n'),
    ],
)
def test_a_python_that_changed_in_the_file_is_not_ignored(made, name, text):
    # The entry's default becomes 3.7, and it still supports the Python of the environment.
    matrix = tiny.MATRIX.replace(f'python = "{tiny.PYTHON}"', 'python = "3.7"')
    (made.home / "matrix.toml").write_text(matrix.replace("pythons = [", 'pythons = ["3.7", '))
    command = ("create", NAME, "--file", name, "--matrix", "matrix.toml", "--dry-run")

    (made.home / name).write_text(text.format("==3.7.*"))
    assert f"has Python {tiny.PYTHON}" in made.json(*command, status=1)["error"]
    replacing = made.json(*command, "--force")
    assert (replacing["python"], replacing["exists"]) == ("3.7", False)

    (made.home / name).write_text(text.format(">=3.7"))
    kept = made.json(*command)
    assert (kept["python"], kept["exists"]) == (tiny.PYTHON, True)
