"""Files that the user names or keeps: only envkit's are replaced, and links and modes stay."""

import errno
import os
import stat
import sys
from types import SimpleNamespace

import pytest
from labs import MINIMAL, onboard, write_lab
from support import need, need_root

from envkit.errors import EnvkitError
from envkit.onboarding.journal import Journal
from envkit.onboarding.managed_files import file_step
from envkit.onboarding.rc_block import BEGIN
from envkit.system.outputs import OutputKind, with_hash, write_output, writing_output

KIND = OutputKind("Name another file.", start=b"ours")
SCRIPT = ("lab", "script", "envkit.toml", "--from", "https://a.test/envkit.git")
# Each command, and the file that it writes.
COMMANDS = {
    "lock": (("lock", "tiny-1.0-cpu", "--output", "o"), "o/tiny-1.0-cpu/lock.toml"),
    "report": (("doctor", "--quick", "--report", "ticket.md"), "ticket.md"),
    "script": ((*SCRIPT, "-o", "join.sh"), "join.sh"),
    "dask": (
        ("dask", "--site", "slurm"),
        "../scratch/envkit/envs/tiny-1.0-gpu/etc/dask/envkit.yaml",
    ),
}


def link_both_ways(path, directory):
    """Move a file away as a dotfiles manager does, and give it a second name and a mode."""
    real, twin = directory / "real", directory / "twin"
    path.rename(real)
    path.symlink_to(real)
    twin.hardlink_to(real)
    real.chmod(0o640)
    return twin


def is_linked_both_ways(path, twin):
    return path.is_symlink() and path.samefile(twin) and stat.S_IMODE(twin.stat().st_mode) == 0o640


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_output_and_keeps_its_links(made, name):
    command, path = COMMANDS[name][0], made.home / COMMANDS[name][1]
    (made.home / "envkit.toml").write_text(MINIMAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("MINE\n")
    assert "is not envkit's" in made.json(*command, status=1)["error"]
    assert path.read_text() == "MINE\n"
    path.unlink()
    made.envkit(*command)
    twin = link_both_ways(path, made.folder)
    os.utime(twin, (0, 0))
    made.envkit(*command)
    assert is_linked_both_ways(path, twin)
    assert twin.stat().st_mtime > 0
    if name != "lock":
        twin.write_text(twin.read_text() + "# my note\n")
        assert "was edited" in made.json(*command, status=1)["error"]


def test_a_forced_export_and_a_labs_lock_keep_their_links(made):
    path = made.home / "out.txt"
    path.write_text("mine")
    twin = link_both_ways(path, made.folder)
    made.envkit("export", "-o", path, "--force")
    assert is_linked_both_ways(path, twin)
    assert "tiny==1.0.0" in twin.read_text()

    lab = write_lab(made)
    made.envkit("lab", "lock", lab)
    twin = link_both_ways(lab.with_name("envkit.lock.toml"), made.home)
    made.envkit("lab", "lock", write_lab(made, MINIMAL.replace("middle", "addon")))
    assert is_linked_both_ways(lab.with_name("envkit.lock.toml"), twin)
    assert "addon" in twin.read_text()


@pytest.mark.parametrize("old", ["", "ours, from a release with no hash\n", with_hash("ours\n")])
def test_an_earlier_output_or_an_empty_file_is_replaced_with_its_mode(tmp_path, old):
    path = tmp_path / ("x" * 255)
    path.write_text(old)
    path.chmod(0o604)
    write_output(path, b"new", KIND)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o604)
    assert os.listdir(tmp_path) == [path.name]


def test_a_file_that_appears_while_the_output_is_made_is_not_replaced(tmp_path):
    with pytest.raises(EnvkitError), writing_output(tmp_path / "out", KIND):
        (tmp_path / "out").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_pipe_is_written_to_and_a_dangling_link_is_followed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(tmp_path / "pipe", b"new", KIND)
        assert reader.read() == b"new"
    (tmp_path / "link").symlink_to("target")
    write_output(tmp_path / "link", b"new", KIND)
    assert (tmp_path / "target").read_text() == "new"


@pytest.mark.parametrize("failing_call", [1, 2, 3])
def test_a_failure_at_any_step_leaves_a_hard_linked_file_whole(tmp_path, monkeypatch, failing_call):
    path, calls = tmp_path / "out", []
    path.write_text("ours, and longer")
    (tmp_path / "twin").hardlink_to(path)

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing_call:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(EnvkitError, match="quota"):
        write_output(path, b"new", KIND)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["ours, and longer"] * 2


@pytest.mark.parametrize("size", [60_000, 200_000])
def test_a_full_disk_leaves_the_old_file_whole(account, size):
    """The smaller one has room for its draft, and fails as it is copied in."""
    need_root()
    write = (
        "from pathlib import Path; from envkit.system.outputs import *; "
        f"write_output(Path('out'), bytes({size}), OutputKind('', b'ours'))"
    )
    script = (
        'mount -t tmpfs -o size=100k t "$1"; cd "$1"; echo ours > out; ln out twin; '
        '"$2" -c "$3" || cat twin; ls -A'
    )
    words = (need("unshare"), "-m", "sh", "-ec", script, "-", account.scratch, sys.executable)
    done = account.run(*words, write)
    assert (done.stdout.split(), "No space" in done.stderr) == (["ours", "out", "twin"], True)


@pytest.mark.parametrize("is_symbolic", [True, False])
def test_undo_takes_the_block_out_of_a_start_up_file_that_was_linked_since(member, is_symbolic):
    onboard(member, write_lab(member), SHELL="/bin/bash")
    rc, kept = member.home / ".bashrc", member.home / "rc"
    if is_symbolic:
        rc.symlink_to(rc.rename(kept))
    else:
        kept.hardlink_to(rc)
    profile = member.home / ".bash_profile"
    profile.symlink_to(profile.rename(member.home / "profile"))
    assert "a link" in member.json("onboard", "--undo", "--yes")["kept"][0]
    assert (rc.samefile(kept), rc.is_symlink(), kept.read_text()) == (True, is_symbolic, "")
    assert ".bashrc" in profile.read_text()


def test_onboarding_keeps_the_hard_links_and_modes_of_its_files(member):
    rc, dot = member.home / ".bashrc", member.home / "dot"
    rc.write_text("mine\n")
    dot.hardlink_to(rc)
    lab = MINIMAL.replace("[envs.", 'site.account = "first"\n[envs.')
    variables = {"SHELL": "/bin/bash", "ENVKIT_SITE": "slurm"}
    onboard(member, write_lab(member, lab), **variables)
    assert BEGIN in dot.read_text()
    profile, twin = member.home / ".config/envkit/site.toml", member.home / "site.toml"
    twin.hardlink_to(profile)
    twin.chmod(0o600)
    onboard(member, write_lab(member, lab.replace("first", "second")), **variables)
    assert ("second" in twin.read_text(), stat.S_IMODE(profile.stat().st_mode)) == (True, 0o600)
    member.envkit("onboard", "--undo", "--yes")
    assert (rc.samefile(dot), dot.read_text(), twin.exists()) == (True, "mine\n", True)


def test_a_file_that_the_member_writes_after_the_plan_was_shown_stays(tmp_path):
    warnings = []
    member = SimpleNamespace(journal=Journal(version=1), warnings=[])
    [step] = file_step(member, "training", "Write it", tmp_path / "train.py", "the lab's")
    (tmp_path / "train.py").write_text("mine")
    step.run(SimpleNamespace(warn=warnings.append))
    assert ((tmp_path / "train.py").read_text(), len(warnings)) == ("mine", 1)
