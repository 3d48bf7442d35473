"""What a user put into an environment outlives every command."""

import json
import os
import shutil
import stat
import threading

import pytest
import tiny
from labs import MINIMAL, onboard, write_lab
from support import files_under, need

NAME = "tiny-1.0-gpu"
FORCE = ("create", NAME, "--kind", "venv", "--force")


def add(account):
    account.envkit("add", NAME, "middle")


def repair(account):
    (account.site_packages(NAME) / "tiny/data.txt").unlink()
    account.envkit("repair", NAME)


def force(account):
    account.envkit(*FORCE)


def add_and_roll_back(account):
    add(account)
    account.envkit("rollback", NAME)


each_change = pytest.mark.parametrize("change", [add, repair, force, add_and_roll_back])


def write(path, text="mine", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@each_change
def test_every_sort_of_file_is_carried_over_as_it_is(made, change):
    env, build = made.environment(NAME), made.environment(NAME).resolve()
    files = ("notes.txt", "etc/conda/activate.d/my.sh", "mine/__pycache__/kept", ".envkit/mine")
    for file in files:
        write(env / file)
    write(made.site_packages(NAME) / "my_module.py", "MINE = 1")
    write(env / "private/key", mode=0o600)
    (env / "private").chmod(0o700)
    (env / "empty").mkdir()
    (env / "etc/also/empty").mkdir(parents=True)
    (env / "absolute").symlink_to(build / "notes.txt")
    os.link(env / "notes.txt", env / "hard")
    os.mkfifo(env / "pipe")
    made.run(need("git"), "init", "-q", env / "src/project")

    change(made)
    made.envkit("clean")
    assert made.builds() == [env.resolve()]
    assert [(env / file).read_text() for file in (*files, "absolute")] == ["mine"] * 5
    assert (mode_of(env / "private"), mode_of(env / "private/key")) == (0o700, 0o600)
    assert (env / "empty").is_dir() and (env / "pipe").is_fifo()
    assert (env / "etc/also/empty").is_dir()
    assert (env / "hard").samefile(env / "notes.txt")
    assert made.prints(NAME, "import my_module; print(my_module.MINE)") == "1"
    made.run("git", "-C", env / "src/project", "status")
    assert files_under(made.scratch / "envkit/replaced") == []


@pytest.mark.parametrize("change", [add, repair, force])
def test_edited_files_are_set_aside_where_the_message_says(made, change):
    write(made.site_packages(NAME) / "helper.py", "VERSION = 'patched'\n")
    write(made.environment(NAME) / "activate.fish", "# edited\n")
    change(made)
    [told] = made.json("clean")
    [directory] = told["set_aside"]
    assert directory.startswith(f"{made.scratch}/envkit/replaced/{NAME}-")
    assert made.set_aside("helper.py") == ["VERSION = 'patched'\n"]
    assert made.set_aside("activate.fish") == ["# edited\n"]


def test_a_module_in_a_new_packages_way_is_set_aside_with_a_warning(made):
    write(made.site_packages(NAME) / "middle.py", "# mine")
    warning = made.envkit("add", NAME, "middle").stderr
    assert "middle.py" in warning and f"{made.scratch}/envkit/replaced/" in warning
    made.envkit("clean")
    assert made.set_aside("middle.py") == ["# mine"]


def test_a_large_altered_file_is_kept_too(made):
    write(made.site_packages(NAME) / "tiny/data.txt", "x" * 21_000_000)
    made.envkit("repair")
    assert list(map(len, made.set_aside("data.txt"))) == [21_000_000]


def test_only_the_user_empties_what_was_set_aside(made):
    write(made.environment(NAME) / "notes.txt")
    made.envkit("remove", NAME, "--yes")
    made.envkit("clean", "--force", "--yes")
    made.envkit("clean", "--set-aside", status=2)
    assert made.set_aside("notes.txt") == ["mine"]
    made.envkit("clean", "--set-aside", "--yes")
    assert made.set_aside("notes.txt") == []


def test_remove_lists_what_is_the_users_before_it_asks(made):
    write(made.environment(NAME) / "src/project/work.py")
    made.pip(NAME, "install", "middle")
    asked = made.envkit("remove", NAME, status=2).stderr
    assert "  src\n" in asked and "from pip: middle" in asked
    planned = made.json("remove", NAME, "--dry-run")
    assert (planned["own_files"], planned["from_pip"]) == (["src"], ["middle"])
    [directory] = made.json("remove", NAME, "--yes")["set_aside"]
    assert (made.folder / directory / "src/project/work.py").read_text() == "mine"
    assert (made.builds(), made.set_aside("helper.py")) == ([], [])


def test_force_names_the_packages_that_it_drops(made):
    made.envkit("add", NAME, "addon", "middle<2")
    keeping_one = (*FORCE, "--with", "addon")
    assert made.json(*keeping_one, "--dry-run")["dropped"] == ["middle<2"]
    assert "middle<2" in made.envkit(*keeping_one).stderr


def test_force_onto_another_prefix_takes_the_users_files_along(made):
    write(made.environment(NAME) / "src/work.py")
    made.envkit(*FORCE, "--prefix", made.folder / "group")
    assert (made.folder / f"group/envkit/envs/{NAME}/src/work.py").read_text() == "mine"


@pytest.mark.parametrize("change", [add, repair])
def test_files_that_are_written_during_a_change_are_all_kept(made, change):
    env, written, stop = made.environment(NAME), [], threading.Event()

    def write_checkpoints():
        while not stop.wait(0.01):
            written.append(f"checkpoint{len(written)}")
            (env / written[-1]).write_text("mine")

    writer = threading.Thread(target=write_checkpoints)
    writer.start()
    try:
        change(made)
    finally:
        stop.set()
        writer.join()
    made.envkit("clean")
    assert len(written) > 10
    assert [name for name in written if not (env / name).is_file()] == []


def test_a_result_in_a_replaced_build_joins_the_environment(made):
    old = made.environment(NAME).resolve()
    add(made)
    write(old / "result.txt")
    assert "result.txt" in made.envkit("clean").stderr
    assert (made.environment(NAME) / "result.txt").read_text() == "mine"


def test_an_editable_checkout_inside_it_outlives_its_build(made):
    source = tiny.write_project(made.environment(NAME).resolve() / "src/mine", "mine")
    made.pip(NAME, "install", "-e", source)
    add(made)
    made.envkit("clean")
    (made.environment(NAME) / "src/mine/mine.py").write_text("VERSION = 2\n")
    assert made.prints(NAME, "import mine; print(mine.VERSION)") == "2"
    for change in (lambda account: account.envkit("add", NAME, "addon"), repair):
        change(made)
        made.envkit("clean")
        assert made.prints(NAME, "import mine; print(mine.VERSION)") == "2"


def test_files_come_back_with_a_link_that_was_deleted(made):
    write(made.environment(NAME) / "notes.txt")
    made.environment(NAME).unlink()
    assert "envkit repair" in made.envkit("clean").stdout
    made.envkit("repair", NAME)
    assert (made.environment(NAME) / "notes.txt").read_text() == "mine"


def test_with_nothing_recorded_nothing_is_taken_for_envkits(made):
    old = made.environment(NAME).resolve()
    write(made.site_packages(NAME) / "my_module.py")
    write(old / "notes.txt")
    shutil.rmtree(made.home / ".local")
    for name in ("record.json", "lock.toml", "manifest.json"):
        (old / ".envkit" / name).unlink()
    force(made)
    made.envkit("clean")
    assert (made.environment(NAME) / "notes.txt").read_text() == "mine"
    assert made.set_aside("my_module.py") == ["mine"]


def test_an_edit_in_place_reaches_no_other_environment(made):
    made.envkit("create", NAME, "--kind", "venv", "--name", "other")
    with (made.site_packages(NAME) / "helper.py").open("a") as file:
        file.write("VERSION = 'patched'\n")
    assert made.prints("other", "import helper; print(helper.VERSION)") == "1"


def test_sharing_keeps_a_private_file_private(made):
    write(made.environment(NAME) / "key", mode=0o600)
    write(made.site_packages(NAME) / "secret.py", mode=0o600)
    made.envkit("share", NAME)
    made.envkit("add", NAME, "middle")
    assert mode_of(made.environment(NAME) / "key") == 0o600
    assert mode_of(made.site_packages(NAME) / "secret.py") == 0o600


def test_a_labs_update_keeps_the_users_modules_and_pips_packages(member):
    lab = write_lab(member, MINIMAL.replace('["middle"]', "[]"))
    onboard(member, lab)
    member.pip("vision", "install", "middle==1.0")
    write(member.site_packages("vision") / "my_module.py", "")
    (member.site_packages("vision") / "helper-1.0.dist-info/WHEEL").unlink()
    write_lab(member, MINIMAL.replace("middle", "addon"))
    onboard(member, lab)
    member.envkit("clean")
    code = "import addon, middle, my_module; print(middle.VERSION)"
    assert member.prints("vision", code) == "1.0"


def test_undoing_an_onboarding_keeps_what_a_purge_spared(member):
    onboard(member, write_lab(member))
    env = member.environment("vision")
    write(env / "notes.txt")
    member.run("find", f"{env}/", "-type", "f", "!", "-name", "notes.txt", "-delete")
    told = json.dumps(member.json("onboard", "--undo", "--yes"))
    assert [path.read_text() for path in member.scratch.glob("envkit/[br]*/*/notes.txt")] == [
        "mine"
    ]
    assert "vision" in told


def test_adopting_again_keeps_the_files_in_a_layer(made):
    made.envkit("share", NAME)
    made.envkit("adopt", made.environment(NAME), "--name", "layer")
    write(made.environment("layer") / "notes.txt")
    made.run("find", f"{made.environment('layer')}/", "-type", "f", "!", "-name", "n*", "-delete")
    assert "envkit repair" in made.envkit("adopt", made.environment(NAME), "--name", "layer").stdout
    made.envkit("repair", "layer")
    made.envkit("clean")
    assert (made.environment("layer") / "notes.txt").read_text() == "mine"
    assert made.prints("layer", "import tiny; print(tiny.__version__)") == "1.0.0"


def test_an_edit_to_a_large_shared_file_is_noticed_and_set_aside(member):
    source = tiny.write_wheel(member.folder, "large", "1.0", {"large.so": "x" * 2_000_000})
    for name in ("first", "second"):
        member.envkit("create", NAME, "--kind", "venv", "--name", name, "--with", source)
    library = member.site_packages("first") / "large.so"
    assert library.samefile(member.site_packages("second") / "large.so")
    assert member.json("remove", "first", "--dry-run")["own_files"] == []
    with library.open("r+") as file:
        file.write("y")
    assert member.json("remove", "first", "--yes")["own_files"][0].endswith("/large.so")
    assert [text[:2] for text in member.set_aside("large.so")] == ["yx"]
