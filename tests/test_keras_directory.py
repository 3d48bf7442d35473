"""~/.keras: linking, moving, mending and undoing."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from support import files_under, need, need_root

from envkit.keras import directory
from envkit.keras.merge import Merge
from envkit.system.files import remove_tree

CREATE = ("create", "tiny-1.0-cpu")
MINE = {"keras.json": "mine", "datasets/mnist.npz": "digits", "models/.hidden/w é.h5": "weights"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content(folder):
    return {n: (folder / n).read_text() for n in files_under(folder) if (folder / n).is_file()}


def link(account, *arguments, **keywords):
    return account.envkit("keras", "link", "--prefix", account.scratch, *arguments, **keywords)


def test_create_can_decline_the_link(member):
    member.envkit(*CREATE, "--no-keras-link")
    assert not os.path.lexists(member.home / ".keras")


def test_create_leaves_a_folder_alone_with_a_hint(member):
    fill(member.home / ".keras", MINE)
    assert "envkit keras link" in member.envkit(*CREATE).stderr
    assert not (member.home / ".keras").is_symlink()
    assert content(member.home / ".keras") == MINE


def test_create_leaves_a_dangling_link_alone_and_link_mends_it(member):
    keras = member.home / ".keras"
    keras.symlink_to(member.folder / "gone")
    assert "envkit keras link" in member.envkit(*CREATE).stderr
    assert (keras.readlink(), keras.exists()) == (member.folder / "gone", False)
    member.envkit("keras", "link")
    assert keras.resolve(strict=True) == member.scratch / ".keras"


def test_link_moves_a_folder_and_keeps_both_sides_of_a_clash(account):
    keras = account.home / ".keras"
    fill(keras, MINE)
    fill(account.home, {"elsewhere.txt": "outside"})
    (keras / "out").symlink_to("../elsewhere.txt")
    (keras / "in").symlink_to("keras.json")
    theirs = {"keras.json": "theirs", "datasets/mnist.npz": "digits", "models": "a file"}
    fill(account.scratch / ".keras", theirs)
    before = files_under(account.folder)
    assert "keras.json.kept-1" in link(account, "--dry-run").stderr
    assert files_under(account.folder) == before

    assert "keras.json.kept-1" in link(account).stderr
    assert keras.readlink() == account.scratch / ".keras"
    assert content(account.scratch / ".keras") == MINE | {
        "out": "outside",
        "in": "mine",
        "keras.json.kept-1": "theirs",
        "models.kept-1": "a file",
    }
    assert sorted(os.listdir(account.home)) == [".keras", "elsewhere.txt"]
    assert account.json("keras", "link")["actions"] == []


def test_a_hand_made_link_into_the_target_keeps_its_data(account):
    fill(account.scratch / ".keras", MINE)
    (account.home / ".keras").mkdir()
    (account.home / ".keras/datasets").symlink_to(account.scratch / ".keras/datasets")
    link(account)
    assert content(account.scratch / ".keras") == MINE


@pytest.mark.parametrize("linked_already", [False, True])
def test_an_interrupted_link_is_finished(account, linked_already):
    fill(account.home / ".keras.envkit-leaving", MINE)
    fill(account.scratch / ".keras", {"keras.json": "mine"})
    if linked_already:
        (account.home / ".keras").symlink_to(account.scratch / ".keras")
    link(account)
    assert content(account.home / ".keras") == MINE
    assert os.listdir(account.home) == [".keras"]


def test_relinking_copies_and_leaves_the_old_place(account):
    fill(account.folder / "lab", MINE)
    (account.home / ".keras").symlink_to(account.folder / "lab")
    link(account)
    assert content(account.scratch / ".keras") == content(account.folder / "lab") == MINE


def test_unlink_undoes_link(account):
    keras = account.home / ".keras"
    fill(keras, MINE)
    link(account)
    account.envkit("keras", "unlink", "--dry-run")
    assert keras.is_symlink()
    account.envkit("keras", "unlink")
    assert (keras.is_symlink(), content(keras)) == (False, MINE)
    assert account.json("keras")["state"] == "folder"


def test_unlinking_a_dangling_link_just_removes_it(account):
    link(account)
    shutil.rmtree(account.scratch / ".keras")
    account.envkit("keras", "unlink")
    assert os.listdir(account.home) == []


@pytest.mark.parametrize("prefix", ["home", "home/.keras/sub"])
def test_a_folder_is_not_moved_into_itself(account, prefix):
    fill(account.home / ".keras", MINE)
    account.envkit("keras", "link", "--prefix", account.folder / prefix, status=1)
    assert content(account.home / ".keras") == MINE


def test_a_full_prefix_loses_nothing(account):
    need_root()
    files = MINE | {"big": "x" * 2_000_000}
    fill(account.home / ".keras", files)
    script = f'mount -t tmpfs -o size=1m t {account.scratch} && exec "$@"'
    account.command = [need("unshare"), "-m", "sh", "-c", script, "sh", *account.command]
    assert "needs about" in link(account, status=1).stderr
    assert content(account.home / ".keras") == files


def test_a_link_that_would_displace_its_own_target_is_refused(account):
    fill(account.scratch / ".keras/datasets/mine", MINE)
    (account.home / ".keras").mkdir()
    (account.home / ".keras/datasets").symlink_to(account.scratch / ".keras/datasets/mine")
    assert "Nothing was changed" in link(account, status=1).stderr
    assert content(account.home / ".keras/datasets") == MINE


def test_an_empty_folder_does_not_displace_a_link_to_group_data(account):
    fill(account.folder / "group", MINE)
    (account.home / ".keras/datasets").mkdir(parents=True)
    (account.scratch / ".keras").mkdir()
    (account.scratch / ".keras/datasets").symlink_to(account.folder / "group")
    link(account)
    assert content(account.home / ".keras/datasets") == MINE


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def make_old(directory):
    for path in directory.rglob("*"):
        os.utime(path, (1e9, 1e9), follow_symlinks=False)


@pytest.fixture(params=["one file system", "no hard links", "two file systems"])
def prefix(request, account, monkeypatch):
    """The target of a move that runs in this process, with links and renames refused as needed."""
    monkeypatch.setenv("HOME", str(account.home))

    def refusing_across(call):
        def refusing(source, target, **keywords):
            if len({Path(each).is_relative_to(account.home) for each in (source, target)}) == 2:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return call(source, target, **keywords)

        return refusing

    if request.param != "one file system":
        monkeypatch.setattr(os, "link", refusing_across(os.link))
    if request.param == "two file systems":
        monkeypatch.setattr(os, "replace", refusing_across(os.replace))
    return account.scratch / ".keras"


def move_to(prefix):
    return directory.link(prefix, is_explicit=True, dry_run=False)


def test_what_is_written_to_an_open_file_later_is_kept(account, prefix, request):
    keras = account.home / ".keras"
    fill(keras, MINE | {"dl.part": "first"})
    make_old(keras)
    with (keras / "dl.part").open("a") as download:
        change = move_to(prefix)
        download.write(" second")
    if "two file systems" in request.node.name:
        assert change.kept == [account.home / ".keras.envkit-leaving/dl.part"]
        assert str(change.kept[0]) in change.warnings[0]
        make_old(account.home / ".keras.envkit-leaving")
        change = move_to(prefix)
    assert (change.kept, change.warnings, os.listdir(account.home)) == ([], [], [".keras"])
    assert (keras / "dl.part").read_text() == "first second"


def test_what_a_job_does_during_the_move_is_kept(account, prefix, monkeypatch):
    keras, switch = account.home / ".keras", directory._switch_to_link
    fill(keras, MINE | {"log": "one"})
    make_old(keras)

    def switch_amid_a_job(path, target):
        fill(keras, {"log": "one two", "new/checkpoint": "late"})
        put_aside = switch(path, target)
        fill(keras, {"keras.json": "newer"})
        return put_aside

    monkeypatch.setattr(directory, "_switch_to_link", switch_amid_a_job)
    change = move_to(prefix)
    late = {"log": "one two", "new/checkpoint": "late", "keras.json": "newer"}
    assert (content(keras), change.displaced) == (MINE | late, [])
    assert content(account.home / ".keras.envkit-leaving").keys() <= {"log", "new/checkpoint"}


def test_every_kind_of_file_goes_there_and_back(account, prefix):
    keras = account.home / ".keras"
    fill(keras, MINE | {"private/key": "secret", "frozen/data": "data"})
    (keras / "empty/nested").mkdir(parents=True)
    (keras / "twin").hardlink_to(keras / "keras.json")
    (keras / "dangling").symlink_to("nowhere")
    os.mkfifo(keras / "pipe")
    modes = {"": 0o700, "private": 0o710, "private/key": 0o600, "frozen": 0o555, "pipe": 0o620}
    for name, mode in modes.items():
        (keras / name).chmod(mode)
    make_old(keras)
    before = files_under(keras)
    fill(prefix, {"private/key": "secret"})
    for step in (lambda: move_to(prefix), lambda: directory.unlink(copy_back=True, dry_run=False)):
        step()
        assert (files_under(keras), os.listdir(account.home)) == (before, [".keras"])
        assert {name: mode_of(keras / name) for name in modes} == modes
        assert (keras / "twin").samefile(keras / "keras.json")
        assert (keras / "pipe").is_fifo()
        assert (keras / "dangling").readlink() == Path("nowhere")
        assert (keras / "datasets/mnist.npz").stat().st_mtime > 1e9
    assert not (keras / "twin").samefile(prefix / "twin")


@pytest.mark.parametrize("failure", [OSError(errno.EDQUOT, "Quota"), KeyboardInterrupt()])
def test_a_move_that_stops_at_any_step_is_finished_by_the_next(
    account, prefix, monkeypatch, failure
):
    keras = account.home / ".keras"

    def failing(call, countdown):
        def counted(*arguments, **keywords):
            # As after a kill, nothing is cleaned up either.
            if next(countdown, None) is None:
                raise failure
            return call(*arguments, **keywords)

        return counted

    for steps in itertools.count():
        for each in (*account.home.iterdir(), prefix):
            remove_tree(each)
        fill(keras, MINE)
        make_old(keras)
        countdown = iter(range(steps))
        with monkeypatch.context() as patch, contextlib.suppress(type(failure)):
            for name in ("mkdir", "rename", "replace", "symlink", "unlink", "rmdir", "fsync"):
                patch.setattr(os, name, failing(getattr(os, name), countdown))
            move_to(prefix)
        assert content(keras if keras.exists() else prefix) == MINE
        move_to(prefix)
        assert (content(prefix), os.listdir(account.home)) == (MINE, [".keras"])
        if next(countdown, None) is not None:
            break
    assert steps > 10


def test_a_file_that_is_open_on_a_real_second_file_system_is_named(account):
    fill(account.home / ".keras", {"dl.part": "first"})
    make_old(account.home)
    mounted = account.after_mounting(f"mount -t tmpfs t {account.scratch}")
    with (account.home / ".keras/dl.part").open("a") as download:
        done = link(mounted, "--json")
        download.write(" second")
    [kept] = json.loads(done.stdout)["kept"]
    assert (Path(kept).read_text(), "is in use" in done.stderr) == ("first second", True)


def test_an_empty_private_directory_stays_private(account):
    keras = account.home / ".keras"
    keras.mkdir(0o700)
    (account.scratch / ".keras").mkdir(0o755)
    assert "0700" in link(account).stderr
    assert mode_of(keras) == 0o700
    account.envkit("keras", "unlink")
    assert (keras.is_symlink(), mode_of(keras)) == (False, 0o700)


def test_files_stay_private_in_another_users_directory_and_another_group(account):
    need_root()
    fill(account.home / ".keras", {"datasets/mine": "mine"})
    (account.home / ".keras").chmod(0o750)
    theirs = account.scratch / ".keras"
    theirs.mkdir()
    os.chown(theirs, 65534, 65534)
    theirs.chmod(0o2777)
    Merge(theirs).move(account.home / ".keras")
    assert (mode_of(theirs), mode_of(theirs / "datasets")) == (0o2777, 0o2700)


def test_an_unprivileged_user_moves_a_read_only_directory_there_and_back(colleague):
    user = colleague("keras-user")
    keras = user.home / ".keras"
    user.run("sh", "-c", "mkdir -p .keras/a/b && echo data > .keras/a/b/c && chmod -R a-w .keras")
    for arguments in (("link",), ("unlink",)):
        user.envkit("keras", *arguments)
        assert (content(keras), mode_of(keras / "a/b")) == ({"a/b/c": "data\n"}, 0o555)
        assert os.listdir(user.home) == [".keras"]


def test_what_a_private_home_hid_stays_hidden(public):
    home, scratch = public / "keras-home", public / "keras-scratch"
    fill(home / ".keras", MINE)
    home.chmod(0o700)
    Merge(scratch / ".keras").copy(home / ".keras", may_link=False)
    assert mode_of(scratch / ".keras") == 0o700
