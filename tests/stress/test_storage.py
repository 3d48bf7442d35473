"""Storage that fills up, lacks a feature, or is used by several envkits at once."""

import errno
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support import FROM_CHECKOUT, files_under, in_full_run, need, need_root

NAME = "tiny-1.0-gpu"
BAD_PREFIXES = ("it's", 'a"b', "$HOME", "a:b", "a\nb")
BAD_NAMES = ("a b", "..", "../x", "é", "$x", "-", "x" * 65, "")


@pytest.fixture
def disks(member):
    """The member, with a home, a prefix and a temporary folder that the test can shrink."""
    need_root()
    places = {"home": member.home, "prefix": member.scratch, "tmp": member.folder / "tmp"}
    places["tmp"].mkdir()
    mounts = "".join(f"mount -t tmpfs -o size=20g,nr_inodes=1m none {p}; " for p in places.values())
    command = [need("unshare"), "--mount", "sh", "-ec", f"{mounts}echo; read -r _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = [need("nsenter"), f"--target={holder.pid}", "--mount"]

        def remount(place, options):
            used = ["df", "--output=used,iused", places[place]]
            kilobytes, inodes = member.run(*inside, *used).stdout.split()[-2:]
            limits = {"bytes": f"size={max(4, int(kilobytes))}k", "inodes": f"nr_inodes={inodes}"}
            told = ",".join(map(limits.get, options)) or "size=20g,nr_inodes=1m"
            return subprocess.run([*inside, "mount", "-o", f"remount,{told}", places[place]])

        def resize(place, *options):
            # It refuses if something was written since `df` looked.
            assert any(remount(place, options).returncode == 0 for _ in range(100))

        member.run(*inside, "sh", "-c", f"echo mine >{places['tmp']}/mine")
        variables = member.variables | {"TMPDIR": places["tmp"]}
        yield replace(member, command=[*inside, *member.command], variables=variables), resize


@pytest.mark.parametrize("what", [*in_full_run("bytes"), "inodes"])
def test_a_prefix_that_fills_up_in_the_middle(disks, registry, what):
    account, resize = disks
    account.envkit("create", NAME, "--kind", "venv")
    registry.stall = "pure-1.0"
    adding = account.start("add", NAME, "pure")
    assert registry.stalled.wait(60)
    resize("prefix", what)
    registry.release.set()
    errors = adding.communicate()[1]
    assert (adding.returncode, "Traceback" in errors, "Free some" in errors) == (1, False, True), (
        errors
    )
    assert "Free some" in account.envkit("add", NAME, "pure", status=1).stderr
    account.envkit("run", NAME, "--", "python", "-B", "-c", "import tiny")
    # The advice must work on the full disk.
    account.envkit("clean")
    resize("prefix")
    account.envkit("add", NAME, "pure")


@pytest.mark.parametrize("what", ["bytes", *in_full_run("inodes")])
def test_a_full_home_and_a_full_temporary_folder(disks, what):
    account, resize = disks
    account.envkit("create", "tiny-1.0-cpu")
    for place in ("home", "tmp"):
        resize(place, what)
    assert "No space left" in account.envkit("create", NAME, "--kind", "venv").stderr
    assert account.findings(NAME, "--quick")["space.home"]["status"] == "warn"
    resize("home")
    account.envkit("create", NAME)
    assert [each["state"] for each in account.json("list", SCRATCH=None)] == ["ready"] * 2


@pytest.fixture(scope="module")
def refuse(public):
    source = Path(__file__).with_name("refuse.c")
    subprocess.run([need("cc"), "-o", public / "refuse", source], check=True)
    return public / "refuse"


@pytest.mark.parametrize(
    ("call", "error"),
    [
        pytest.param("flock", errno.ENOSYS, id="lustre-without-flock"),
        pytest.param("flock", 524, id="cray-dvs", marks=pytest.mark.full),
        pytest.param("link", errno.EPERM, id="beegfs-across-directories"),
    ],
)
def test_a_file_system_without_flock_or_hard_links(subject, refuse, call, error):
    account = subject.account
    account.command = [refuse, call, error, *account.command]
    account.envkit(*subject.create("a"))
    account.envkit("add", "a", subject.extra)
    assert subject.is_whole("a")
    assert any(account.environment("a").glob("lib/*/site-packages/*/__pycache__/*.pyc"))
    account.envkit("clean")
    account.envkit("remove", "a", "--yes")


def test_eight_creates_at_once_of_one_name_and_of_others(subject):
    names, account = ["same"] * 5 + ["a", "b", "c"], subject.account
    running = [account.start(*subject.create(name, "--json")) for name in names]
    created = [json.loads(each.communicate()[0])["created"] for each in running]
    assert (sum(created[:5]), created[5:]) == (1, [True] * 3)
    assert all(map(subject.is_whole, set(names)))
    assert len(list(account.scratch.glob("envkit/builds/*"))) == 4


def test_a_lock_of_another_node_is_waited_for_until_its_lease_ends(made):
    need_root()
    lock = made.scratch / "envkit/builds/lock"
    shorten = "from envkit.system import mutex; mutex.LEASE_SECONDS = 3\n"
    hold = (
        f"{shorten}import os, pathlib, socket, sys; socket.sethostname('other-node')\n"
        "with mutex.exclusive(pathlib.Path(sys.argv[1]), print): os._exit(0)"
    )
    made.run(need("unshare"), "--uts", made.command[0], "-c", hold, lock)
    made.command = [made.command[0], "-Pc", f"{shorten}import envkit.__main__ as m; m.main()"]
    waiting = made.start("remove", NAME, "--yes")
    assert "Waiting for another envkit" in waiting.stderr.readline()
    assert made.environment(NAME).exists()
    waiting.communicate(timeout=120)
    assert made.json("list") == []


@pytest.mark.parametrize(
    ("option", "text", "advice"),
    [
        *(("--prefix", each, "Choose a --prefix without any of") for each in BAD_PREFIXES),
        ("--prefix", "x" * 230, "Choose a shorter --prefix"),
        *(("--name", each, "Use up to 64 letters, digits and") for each in BAD_NAMES),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(member, option, text, advice):
    before = files_under(member.folder)
    assert member.json("create", NAME, f"{option}={text}", status=2)["hint"].startswith(advice)
    assert files_under(member.folder) == before


@pytest.mark.parametrize("place", ["cache/uv", "cache/envkit-tmp", "builds/x.0123abcd", "cache"])
def test_clean_and_remove_follow_no_link_out(made, place):
    mine = made.folder / "mine"
    for name in ("uv", "pip", "envkit-tmp"):
        (mine / name).mkdir(parents=True)
        (mine / name / "thesis").write_text("mine")
    before, link = files_under(mine), made.scratch / "envkit" / place
    made.run("rm", "-rf", link)
    link.symlink_to(mine)
    (made.scratch / "envkit/builds/x.0123abcd.disposable").touch()
    made.envkit("clean")
    made.envkit("remove", NAME, "--yes")
    assert files_under(mine) == before


@pytest.mark.parametrize("what", ["bytes", *in_full_run("inodes")])
@pytest.mark.parametrize("words", [("clean",), ("remove", NAME, "--yes")], ids=str)
def test_clean_and_remove_work_on_a_disk_with_nothing_free(disks, what, words):
    account, resize = disks
    account.envkit("create", NAME, "--kind", "venv")
    old = account.json("info")["build"]
    account.envkit("add", NAME, "addon")
    account.envkit("run", NAME, "--", "sh", "-c", 'echo mine >"$ENVKIT_ACTIVE/notes.txt"')
    resize("prefix", what)
    account.envkit(*words)
    inside = account.command[: -len(FROM_CHECKOUT)]
    account.run(*inside, "test", "-e", old, status=1)
    notes = ("find", account.scratch, "-name", "notes.txt", "-exec", "cat", "{}", ";")
    assert account.run(*inside, *notes).stdout == "mine\n"


def test_a_dead_holders_lock_is_taken_over_on_a_disk_with_no_inode_free(disks):
    account, resize = disks
    python = [*account.command[: -len(FROM_CHECKOUT)], FROM_CHECKOUT[0], "-c"]
    holding = (
        "import os, pathlib, sys; from envkit.system import mutex; mutex.LEASE_SECONDS = 1\n"
        "with mutex.exclusive(pathlib.Path(sys.argv[1]), print): os._exit(0)"
    )
    account.run(*python, holding, account.scratch / "lock")
    resize("prefix", "inodes")
    account.run("timeout", "60", *python, holding, account.scratch / "lock")
