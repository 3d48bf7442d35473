"""After any failure there is no half-made environment, and a rerun works."""

import os
import shutil
import signal
import socket
import time

import pytest
import tiny
from support import files_under, need, need_root

NAME = "tiny-1.0-gpu"
CREATE = ("create", NAME, "--kind", "venv")


def assert_a_rerun_works(member):
    member.envkit(*CREATE)
    assert os.listdir(member.scratch / "envkit/builds") == [member.environment(NAME).resolve().name]
    member.envkit("run", NAME, "--", "python", "-c", "import tiny")


def assert_nothing_exists(member):
    assert member.json("list") == []
    assert not os.path.lexists(member.environment(NAME))
    assert not os.path.lexists(member.home / ".keras")


def processes_in(folder):
    def is_inside(process):
        try:
            return os.readlink(f"/proc/{process}/cwd").startswith(str(folder))
        except OSError:
            return False

    return [process for process in os.listdir("/proc") if process.isdigit() and is_inside(process)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("download", ["tiny-1.0.0-py3", "tinycuda-1.0"])
def test_an_interruption_leaves_nothing(member, registry, number, download):
    registry.stall = download
    process = member.start(*CREATE)
    assert registry.stalled.wait(60)
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    for _ in range(200):
        if not processes_in(member.scratch):
            break
        time.sleep(0.1)
    assert processes_in(member.scratch) == []
    if number != signal.SIGKILL:
        assert (process.returncode, "Traceback" in errors) == (130, False)
        assert files_under(member.scratch / "envkit/builds") == []
    assert_nothing_exists(member)
    registry.release.set()
    assert_a_rerun_works(member)


def test_a_kill_between_the_switch_and_the_record_is_mended(made):
    shutil.rmtree(made.home / ".local")
    made.envkit(*CREATE)
    assert made.json("list", SCRATCH=None)[0]["state"] == "ready"


def test_a_failed_import_makes_no_environment(member):
    assert "poisoned" in member.envkit(*CREATE, "--with", "poison", status=1).stderr
    assert_nothing_exists(member)
    assert files_under(member.scratch / "envkit/builds") == []
    assert_a_rerun_works(member)


def test_a_library_that_does_not_load_makes_no_environment(member):
    matrix = member.folder / "matrix.toml"
    matrix.write_text(tiny.MATRIX.replace('"libtinyblas.so.1"', '"libabsent.so.3"'))
    assert "libabsent.so.3" in member.envkit(*CREATE, "--matrix", matrix, status=1).stderr
    assert_nothing_exists(member)


def test_force_keeps_the_old_environment_until_the_new_one_passes(made):
    old = made.environment(NAME).resolve()
    made.envkit(*CREATE, "--force", "--with", "poison", status=1)
    assert made.environment(NAME).resolve() == old
    assert made.json("info")["packages"] == []
    assert_a_rerun_works(made)


def test_a_wheel_with_another_sum_is_refused(member, registry):
    tiny.write_wheel(member.folder, "helper", "1.0", {"helper.py": "VERSION = 666\n"})
    registry.swaps["helper-1.0"] = next(member.folder.glob("helper/*.whl")).read_bytes()
    assert "SHA-256" in member.envkit(*CREATE, status=1).stderr
    assert_nothing_exists(member)
    registry.swaps.clear()
    assert_a_rerun_works(member)


def test_a_conda_package_with_another_sum_is_refused(member, registry):
    [name] = tiny.write_conda_package(member.folder, "tinycuda", "1.0", "0", {"lib/x": b"x"})
    registry.swaps[name] = (member.folder / name).read_bytes()
    assert "SHA-256" in member.envkit(*CREATE, status=1).stderr
    assert_nothing_exists(member)
    registry.swaps.clear()
    assert_a_rerun_works(member)


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"])
def test_an_unreachable_registry_is_explained_without_its_password(member, variable):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/x"
        errors = member.envkit(*CREATE, status=1, **{variable: address}).stderr
    assert "cannot be reached" in errors
    assert "hunter2" not in errors


@pytest.mark.parametrize("hole", ["data.txt", "RECORD", "METADATA", "libtinycuda.so.1"])
def test_holes_in_the_cache_are_filled(made, hole):
    files = list((made.scratch / "envkit/cache").rglob(hole))
    assert files
    for file in files:
        file.unlink()
    made.envkit(*CREATE, "--name", "second")
    assert list(made.environment("second").resolve().rglob(hole))


def test_force_mends_a_cache_spoiled_through_a_hard_link(made):
    def installed():
        build = made.environment(NAME).resolve()
        return next(build.rglob("data.txt")), build / ".envkit/conda/lib/libdevice.10.bc"

    originals = [file.read_bytes() for file in installed()]
    for file in installed():
        file.write_bytes(b"x" * file.stat().st_size)
    made.envkit(*CREATE, "--force")
    assert [file.read_bytes() for file in installed()] == originals


@pytest.mark.parametrize("force", [(), ("--force",)])
@pytest.mark.parametrize("as_link", [False, True])
def test_a_folder_that_envkit_did_not_make_is_never_touched(member, force, as_link):
    path = member.environment(NAME)
    theirs = member.folder / "thesis" if as_link else path
    for folder in (theirs, path.parent, member.scratch / "envkit/builds/notes"):
        folder.mkdir(parents=True, exist_ok=True)
    if as_link:
        path.symlink_to(theirs)
    (theirs / "chapter.tex").write_text("mine")
    assert "did not make" in member.envkit(*CREATE, *force, status=1).stderr
    member.envkit("remove", NAME, "--yes", status=2)
    member.envkit(*CREATE, "--name", "other")
    assert files_under(theirs) == ["chapter.tex"]
    assert (member.scratch / "envkit/builds/notes").is_dir()


@pytest.mark.parametrize("limit", ["size=2g", "size=20g,nr_inodes=500"])
def test_space_and_inodes_are_checked_first(member, registry, limit):
    need_root()
    script = f'mount -t tmpfs -o {limit} t "$SCRATCH"; "$@"; echo $?; ls -A "$SCRATCH"'
    create = (*member.command, "create", "tf-2.4-gpu")
    done = member.run(need("unshare"), "-m", "sh", "-c", script, "sh", *create)
    assert (done.stdout, registry.requests) == ("1\n", [])
    assert "this needs about" in done.stderr


def test_a_mirrors_fault_does_not_cost_the_cache(made, registry):
    registry.swaps["addon-1.0"] = b"not a wheel"
    made.envkit(*CREATE, "--name", "second", "--with", "addon", status=1)
    registry.requests.clear()
    made.envkit(*CREATE, "--name", "second")
    assert [path for path in registry.requests if path.endswith(".whl")] == []


def test_a_directory_that_only_looks_like_a_build_loses_nothing(made):
    build = made.environment(NAME).resolve()
    backup = build.with_name(f"{NAME}.20260101")
    backup.mkdir()
    (backup / "results.txt").write_text("mine")
    made.environment(NAME).rename(made.scratch / "moved")
    made.envkit("clean")
    made.envkit(*CREATE)
    made.envkit("remove", NAME, "--yes")
    assert [path.read_text() for path in made.scratch.glob("envkit/[br]*/*/results.txt")] == [
        "mine"
    ]
    assert not build.exists()


def test_remove_does_not_claim_to_delete_what_it_left(made):
    made.environment(NAME).unlink()
    made.environment(NAME).mkdir()
    assert made.json("remove", NAME, "--yes")["removed"] is False
    assert made.environment(NAME).is_dir()
    assert made.json("list") == []
