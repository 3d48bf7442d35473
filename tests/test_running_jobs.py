"""A job keeps the build that it started with, and that build stays while it may be in use."""

import sys

import pytest
from labs import MINIMAL, onboard, write_lab
from running_job import SOURCING, RunningJob
from support import in_full_run, need, need_root

NAME = "tiny-1.0-gpu"
VERSION = "import middle; print(middle.VERSION)"


def assert_sees_version_1(job):
    assert job.ask("__import__('middle').VERSION") == 1.0
    assert job.child_prints(f"import ctypes; ctypes.CDLL('libtinyblas.so.1'); {VERSION}") == "1.0\n"
    again = f"subprocess.check_output([sys.executable, '-B', '-c', {VERSION!r}], text=True)"
    assert job.ask(again) == "1.0\n"


def kept(account, *options):
    [told] = account.json("clean", *options)
    return [each["reason"] for each in told["kept"]]


@pytest.fixture
def old(made):
    """The first build with middle 1.0, after which the environment's other builds are gone."""
    made.envkit("add", NAME, "middle<2")
    made.envkit("clean")
    return made.environment(NAME).resolve()


@pytest.mark.parametrize(
    "options",
    [("--kind", "venv"), *in_full_run(("--kind", "target"), ("--kind", "venv", "--shared"))],
    ids=str,
)
def test_no_command_changes_what_a_job_imports(member, options):
    create = ("create", NAME, *options)
    member.envkit(*create, "--with", "middle<2")
    with (
        RunningJob(member, NAME) as sourced,
        RunningJob(member, NAME, [*member.command, "run", NAME, "--", "python"]) as run,
    ):
        member.envkit("add", NAME, "middle>=2")
        assert member.prints(NAME, VERSION) == "2.0"
        member.envkit(*create, "--force")
        assert "is using it" in kept(member, "--force")[0]
        assert "is using it" in member.envkit("remove", NAME, "--yes").stderr
        assert_sees_version_1(sourced)
        assert_sees_version_1(run)
    assert (kept(member, "--force"), member.builds()) == ([], [])


def test_python_that_was_started_through_the_link_keeps_its_build(made, old):
    with RunningJob(made, NAME, [made.environment(NAME) / "bin/python"]) as job:
        made.envkit("add", NAME, "middle>=2")
        made.envkit("clean")
        assert job.ask("__import__('middle').VERSION") == 1.0
        assert job.ask("sys.executable") == f"{old}/bin/python"


def test_a_replaced_builds_own_script_enters_that_build(made, old):
    made.envkit("add", NAME, "middle>=2")
    assert made.run("bash", "-c", SOURCING, old, "-c", VERSION).stdout == "1.0\n"


def test_a_job_on_a_layer_keeps_both_builds(made, old):
    made.envkit("share", NAME)
    made.envkit("adopt", made.environment(NAME), "--name", "layer")
    made.envkit("add", "layer", "addon")
    with RunningJob(made, "layer") as job:
        made.envkit("add", NAME, "middle>=2")
        made.envkit("add", "layer", "--remove", "addon")
        made.envkit("clean", "--force")
        assert_sees_version_1(job)
        assert job.ask("__import__('addon').__name__") == "addon"


def test_a_labs_update_and_its_undoing_leave_a_job_alone(member):
    lab = write_lab(member, MINIMAL.replace("middle", "middle<2"))
    onboard(member, lab)
    with RunningJob(member, "vision") as job:
        write_lab(member, MINIMAL.replace("middle", "middle>=2"))
        onboard(member, lab)
        assert "is using it" in member.envkit("onboard", "--undo", "--yes").stderr
        assert_sees_version_1(job)


@pytest.mark.parametrize("options", [(), ("--prefix", "../group")], ids=str)
def test_a_repair_harms_neither_a_jobs_imports_nor_its_output(made, old, options):
    (old / "run").mkdir()
    with RunningJob(made, NAME) as job:
        job.ask(f"os.chdir({str(made.environment(NAME) / 'run')!r})")
        (made.site_packages(NAME) / "tiny/data.txt").unlink()
        told = made.envkit("repair", NAME, *options).stderr
        assert ("Job scripts" in told) == bool(options)
        assert_sees_version_1(job)
        assert job.ask("open('result', 'w').write('mine')") == 4
    made.envkit("clean")
    assert (made.folder / made.json("info")["path"] / "run/result").read_text() == "mine"
    assert not old.exists()


def test_a_job_on_another_node_is_known_by_its_lease(made, old):
    need_root()
    elsewhere = [need("unshare"), "--uts", "sh", "-c", 'hostname node7 && exec "$@"', "-"]
    # It has ended, but only that node can tell.
    made.run(*elsewhere, "bash", "-c", SOURCING, made.environment(NAME), "-c", "")
    made.envkit("add", NAME, "middle>=2")
    [reason] = kept(made)
    assert "activated on node7" in reason
    assert "--force" in made.envkit("clean").stdout
    made.run(*elsewhere, *made.command, "clean")
    assert not old.exists()


def test_a_build_stays_if_the_scheduler_does_not_answer(made, old):
    made.run("bash", "-c", SOURCING, made.environment(NAME), "-c", "", SLURM_JOB_ID="7")
    made.envkit("add", NAME, "middle>=2")
    failing = made.folder / "bin/squeue"
    failing.parent.mkdir()
    failing.symlink_to("/bin/false")
    made.variables["PATH"] = f"{failing.parent}:{made.variables['PATH']}"
    assert kept(made) == ["a job may be using it, and Slurm does not answer here"]
    assert (kept(made, "--force"), old.exists()) == ([], False)


def test_a_job_needs_no_envkit_network_or_write_access(made, old):
    need_root()
    read_only = f"mount -o bind,ro {made.folder} {made.folder}"
    closing = f'{read_only} && mount -t tmpfs none "$0" && exec "$@"'
    node = [need("unshare"), "--mount", "--net", "sh", "-c", closing, sys.prefix]
    with RunningJob(made, NAME, [*node, "bash", "-ec", SOURCING, made.environment(NAME)]) as job:
        made.envkit("add", NAME, "middle>=2")
        made.envkit("clean")
        assert_sees_version_1(job)


def test_an_activated_shell_is_told_that_it_has_the_old_build(made, old):
    enter, show = '. "$0/activate"', 'python -c "$1"'
    script = f"{enter}; envkit add {NAME} 'middle>=2'; {show}; {enter}; {show}"
    done = made.run("bash", "-ec", script, made.environment(NAME), VERSION)
    assert "This shell still uses the old build" in done.stderr
    assert done.stdout.split()[-2:] == ["1.0", "2.0"]


def test_a_kernel_that_names_a_build_keeps_it_and_is_warned_of(made, old):
    kernel = made.home / ".local/share/jupyter/kernels/mine/kernel.json"
    kernel.parent.mkdir(parents=True)
    kernel.write_text(made.prints(NAME, "import json, sys; print(json.dumps([sys.executable]))"))
    assert f"bin/python into {kernel}" in made.envkit("add", NAME, "addon").stderr
    assert kept(made) == [f"the Jupyter kernel {kernel} starts it"]
    made.envkit("remove", NAME, "--yes")
    assert made.builds() == []
