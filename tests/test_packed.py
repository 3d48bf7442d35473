"""Packed environments, with the tiny framework and the real squashfs tools."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from images import WAYS, allowing_fuse, holders_of
from labs import MINIMAL, onboard, write_lab
from support import faults, in_full_run, need, need_root, wait_until
from test_shared import USE, Group

from envkit.builder.rewrite_path import rewrite_path

pytestmark = [pytest.mark.usefixtures("image_tools"), pytest.mark.xdist_group("images")]
ENTRY = "tiny-1.0-gpu"
IMAGE = ".envkit/image.sqfs"
# A spawned worker and a script start Python anew, and each must find the packages and CUDA.
PROGRAM = """
import ctypes, json, multiprocessing, os, subprocess, sys, tiny

def load(name):
    return bool(ctypes.CDLL(name))

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(load, ["libtinyblas.so.1"]) == [True]
    print(json.dumps({
        "tool": subprocess.check_output("pure-tool", text=True),
        "arguments": sys.argv[1:],
        "directory": os.getcwd(),
        "kept": [os.environ["HOME"], os.environ["_odd"], os.getuid()],
        "executable": sys.executable,
        "tiny": tiny.__file__,
    }))
"""


def create(account, *options, **keywords):
    arguments = (ENTRY, "--kind", "venv", "--name", "one", "--packed", *options)
    return account.json("create", *arguments, **keywords)


def inodes_under(folder):
    return len({each.lstat().st_ino for each in folder.rglob("*")})


def with_own_disk(account):
    """Give an account a temporary directory of its own, which stands for the node's disk."""
    account.disk = account.home.with_name("disk")
    account.disk.mkdir()
    os.chown(account.disk, account.home.stat().st_uid, -1)
    account.variables["ENVKIT_TMPDIR"] = account.disk
    return account


@pytest.fixture(scope="module")
def packer(colleague, image_tools):
    """An unprivileged user with the packed environment `one`, on a prefix with odd characters."""
    account = with_own_disk(colleague("packer [1] é"))
    # Scripts hold the temporary directory's path too, and it must be a plain one.
    account.disk = account.disk.rename(account.folder.with_name("packers-disk"))
    account.variables |= {"ENVKIT_TMPDIR": account.disk, "_odd": "a $(b)\nc"}
    create(account, "--with", "pure")
    (account.home / "program.py").write_text(PROGRAM)
    return account


@pytest.fixture
def packed(member):
    create(with_own_disk(member))
    return member


def on_node(account, way, request):
    """Return the account on a node whose best way in is `way`."""
    node = account.after_mounting(allowing_fuse(account.folder))
    if way == "apptainer":
        path = f"{request.getfixturevalue('apptainer')}:/usr/bin:/bin"
        node.variables = node.variables | {"PATH": path, "ENVKIT_ENTER": "Apptainer"}
    if way == "unpack":
        node = account.after_mounting(f"{allowing_fuse(account.folder)}; chmod 600 /dev/fuse")
    return node


def test_it_leaves_few_inodes_and_nothing_temporary(packer):
    assert inodes_under(packer.scratch) < 100
    assert not list(packer.scratch.glob("envkit/cache/[ucb]*/*"))
    assert not list(packer.disk.glob("envkit-staging-*"))
    info = packer.json("info", "one")
    assert (info["packed"], info["state"], info["uninstalled"]) == (True, "ready", [])
    assert (
        json.loads((packer.environment("one") / ".envkit/record.json").read_text())["version"] == 4
    )


@pytest.mark.parametrize("way", WAYS)
def test_each_way_in_runs_it_and_the_doctor_names_that_way(packer, way, request):
    node, build = on_node(packer, way, request), packer.environment("one").resolve()
    told = json.loads(node.envkit("run", "one", "--", "python", "program.py", "a b", "").stdout)
    assert (told["tool"], told["arguments"]) == ("tool\n", ["a b", ""])
    assert told["directory"] == str(packer.home)
    assert told["kept"] == [str(packer.home), "a $(b)\nc", packer.home.stat().st_uid]
    assert told["tiny"].startswith(str(packer.disk if way == "unpack" else build / "env"))
    # Job scripts that a program writes name this, and run where nothing is mounted yet.
    assert told["executable"] == str(build / "env/bin/python")
    assert os.access(told["executable"], os.X_OK)

    findings = node.findings("one", "--quick")
    assert faults(findings) == {}
    assert way in findings["image"]["summary"].lower()
    assert findings["library.libtinyblas.so.1"]["status"] == "pass"
    if way == "unpack":
        assert "squashfuse: You may not open /dev/fuse." in findings["image"]["evidence"]
        assert len(list(packer.disk.glob("envkit-unpacked-*/*"))) == 1


@pytest.mark.parametrize("way", ["squashfuse", "apptainer"])
def test_nothing_outlives_a_program_that_is_killed(packer, way, request):
    node, build = on_node(packer, way, request), packer.environment("one").resolve()
    waiting = ("python", "-uc", "import time; print('up'); time.sleep(999)")
    program = node.start("run", "one", "--", *waiting)
    assert program.stdout.readline() == "up\n"
    assert any(name.startswith("squashfuse") for name in holders_of(build))
    program.kill()
    program.communicate()
    wait_until(lambda: not holders_of(build), 30)


def test_ranks_share_one_mount_which_survives_a_warning_to_all(packer, request):
    node, build = on_node(packer, "squashfuse", request), packer.environment("one").resolve()
    rank = (
        "import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); "
        "os.write(1, b'%d\\n' % os.getpid()); signal.sigwait([15]); import tiny; print('saved')"
    )
    shell = node.start(
        "run", "one", "--", "sh", "-c", 'for _ in 1 2 3; do python -c "$0" & done', rank
    )
    ranks = [int(shell.stdout.readline()) for _ in range(3)]
    listed = subprocess.run(
        [need("pgrep"), "-f", f"{build.name}/.*squashfuse_ll"], capture_output=True
    )
    [daemon] = map(int, listed.stdout.split())
    for pid in (daemon, *ranks):
        os.kill(pid, signal.SIGTERM)
    assert shell.communicate()[0].count("saved") == 3
    wait_until(lambda: not holders_of(build), 30)


def test_pip_points_to_add(packer):
    for words, advice in (("install -U x", "one PACKAGE"), ("uninstall x", "one --remove PACKAGE")):
        done = packer.envkit("run", "one", "--", "python", "-m", "pip", *words.split(), status=1)
        assert f"envkit add {advice}" in done.stderr
    packer.envkit("run", "one", "--", "python", "-m", "pip", "install", "--target=here", "x")


def test_no_way_in_gives_each_reason(packer, request):
    node = on_node(packer, "unpack", request)
    node.variables = node.variables | {"ENVKIT_TMPDIR": "/proc"}
    error = node.envkit("run", "one", "--", "python", "-V", status=126).stderr
    assert re.search(r"squashfuse: .*\n.*apptainer: .*\n.*unpack: Set ENVKIT_TMPDIR", error)
    assert faults(node.findings("one", "--quick", status=1))["image"] == "fail"


def test_a_copy_that_the_node_has_cleaned_is_unpacked_again(packer):
    packer.envkit("run", "one", "--", "python", "-V", ENVKIT_ENTER="unpack")
    [copy] = packer.disk.glob("envkit-unpacked-*/*")
    next(copy.glob("lib/*/site-packages/helper.py")).unlink()
    os.utime(copy / ".envkit/unpacked", (0, 0))
    packer.envkit("run", "one", "--", "python", "-c", "import tiny", ENVKIT_ENTER="unpack")
    packer.envkit("clean")
    assert not copy.exists()


def test_a_bundle_of_it_has_the_package_that_was_built_from_source(packer, member):
    packer.envkit("export", "one", "--format", "bundle", "-o", "one.tar")
    member.envkit("create", "--file", packer.home / "one.tar", "--name", "plain")
    assert member.envkit("run", "plain", "--", "pure-tool").stdout == "tool\n"


def test_an_update_makes_a_new_image_and_a_running_program_keeps_its_own(packed):
    first = packed.environment("one").resolve()
    (first / "notes.txt").write_text("mine")
    late = "print('up', flush=True); import signal; signal.sigwait([10]); import tiny, middle"
    block = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [10]); "
    job = packed.start("run", "one", "--", "python", "-c", block + late)
    assert job.stdout.readline() == "up\n"
    # As from a notebook, which is inside the image.
    packed.envkit("run", "one", "--", "envkit-enter", "envkit", "add", "one", "middle")
    assert packed.prints("one", "import middle; print(middle.VERSION)") == "2.0"
    assert [each["build"] for each in packed.json("clean")[0]["kept"]] == [str(first)]
    job.send_signal(signal.SIGUSR1)
    assert "No module named 'middle'" in job.communicate()[1]

    packed.envkit("rollback", "one")
    assert packed.environment("one").resolve() == first
    assert (first / "notes.txt").read_text() == "mine"
    wait_until(lambda: not holders_of(first))
    packed.envkit("remove", "one", "--yes")
    assert packed.set_aside("notes.txt") == ["mine"]
    assert not list(packed.scratch.rglob("*.sqfs"))


def flip_a_byte(image):
    status = image.stat()
    content = bytearray(image.read_bytes())
    content[200] ^= 1
    image.write_bytes(content)
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "harm", [flip_a_byte, *in_full_run(lambda image: os.truncate(image, 500), Path.unlink)]
)
def test_a_damaged_image_is_found_and_rebuilt(packed, harm):
    harm(packed.environment("one") / IMAGE)
    if harm is not flip_a_byte:
        assert packed.json("list")[0]["state"] == "damaged"
        python = packed.environment("one") / "bin/python"
        assert "envkit repair" in packed.run(python, "-V", status=126).stderr
    failed = [each for each in packed.findings(status=1).values() if each["status"] == "fail"]
    assert [each["fix"] for each in failed] == ["envkit repair one"]
    assert packed.json("repair", "one")["saved"] is None
    assert packed.prints("one", USE.replace("middle", "helper")) == "1"
    assert packed.json("info")["packed"] is True


def test_too_little_temporary_space_is_refused_before_any_download(member, registry):
    disk = with_own_disk(member).disk
    error = create(member.after_mounting(f"mount -t tmpfs -o size=9m none {disk}"), status=1)
    assert "ENVKIT_TMPDIR" in error["hint"]
    assert error["detail"].startswith(f"{disk} has 9")
    assert registry.requests == []


def test_what_a_killed_create_left_is_cleaned(member, registry):
    registry.stall = "tiny-1.0.0"
    arguments = ("create", ENTRY, "--kind", "venv", "--packed")
    with with_own_disk(member).start(*arguments) as creating:
        assert registry.stalled.wait(60)
        member.envkit("clean", "--prefix", member.home)
        assert list(member.disk.iterdir())
        creating.kill()
    wait_until(lambda: member.json("clean") and not list(member.disk.iterdir()))


def test_packing_an_environment_sets_its_code_aside_and_keeps_its_data(made):
    (made.site_packages(ENTRY) / "mine.py").write_text("code")
    (made.environment(ENTRY) / "notes.txt").write_text("data")
    assert "is not packed" in made.json("create", ENTRY, "--packed", status=1)["error"]
    made.envkit("create", ENTRY, "--kind", "target", "--packed", "--force")
    assert made.set_aside("mine.py") == ["code"]
    assert (made.environment(ENTRY) / "notes.txt").read_text() == "data"
    assert made.prints(ENTRY, "import os, tiny; print(os.PTH)") == "1"
    assert made.json("create", ENTRY, "--force", "--dry-run")["packed"] is True


def test_a_site_and_a_lab_can_make_it_the_default(member):
    profile = member.folder / "site.toml"
    profile.write_text('version = 1\nextends = "local"\npacked = true\n')
    plan = ("create", ENTRY, "--site", profile, "--dry-run")
    assert member.json(*plan)["packed"] is True
    assert member.json(*plan, "--no-packed")["packed"] is False
    onboard(member, write_lab(member, MINIMAL.replace("[envs", "packed = true\n[envs")))
    assert member.json("info", "vision")["packed"] is True
    assert member.json("kernel", "vision")["added"] == []


def test_a_member_adds_to_a_shared_one(colleague):
    need_root()
    group = Group(colleague, "packed")
    member = with_own_disk(group.member)
    group.create("--with", "middle", "--packed")
    member.envkit("adopt", group.path)
    member.envkit("add", "vision", "addon")
    assert group.python(f"import addon; {USE}") == "2.0"
    assert faults(member.findings("--quick")) == {}
    group.member = member.after_mounting(allowing_fuse(member.folder))
    assert group.python("import addon, tiny; print(tiny.__file__)").startswith(str(group.prefix))


def test_a_binary_keeps_its_length_and_the_cache_its_files(tmp_path):
    tree, cache = tmp_path / ("t" * 40), tmp_path / "cache"
    tree.mkdir()
    old = bytes(tree)
    # The path lies across the border of two pieces.
    cache.write_bytes(bytes(2**20 - 9) + old + b"/lib\0")
    os.link(cache, tree / "built.so")
    (tree / "script").write_bytes(b"#!" + old + b"/bin/python\n")
    (tree / "link").symlink_to(tree / "script")
    rewritten = rewrite_path(tree, Path("/new"), {str(tree / "built.so")})
    assert (rewritten.texts, rewritten.binaries) == ([tree / "script"], [tree / "built.so"])
    assert (tree / "script").read_bytes() == b"#!/new/bin/python\n"
    assert (tree / "built.so").read_bytes().endswith(b"/new".ljust(len(old), b"/") + b"/lib\0")
    assert old in cache.read_bytes()
    assert os.readlink(tree / "link") == "script"
