"""Jobs on several nodes, requeued jobs and shells, with the tiny framework."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from schedulers import Slurm, finished
from support import in_full_run, wait_until

PLACE = """
import json, os, sys, time
names = "RANK LOCAL_RANK WORLD_SIZE OMP_NUM_THREADS SLURMD_NODENAME MASTER_ADDR".split()
print(json.dumps([os.environ[name] for name in names]))
open(f"{sys.argv[1]}/{os.environ['RANK']}", "w")
if os.environ["RANK"] == "3":
    while len(os.listdir(sys.argv[1])) < 4:
        time.sleep(0.1)
    raise KeyError("label")
time.sleep(999)
"""
SAVING = """
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("saved")))
print("on", os.environ["ENVKIT_BUILD"], flush=True)
time.sleep(999)
"""


def test_each_rank_has_its_place_and_the_one_that_fails_ends_the_job(slurm, user):
    account = slurm.login(user)
    # As from an interactive job, whose request sbatch and srun would inherit.
    inherited = {"SLURM_JOB_ID": 1, "SLURM_MEM_PER_NODE": 9, "SLURM_MEM_PER_GPU": 9}
    (user.home / "place.py").write_text(PLACE)
    account.run("mkdir", "places")
    layout = ("--nodes=2", "--gpus=2", "--cpus=6")
    job = account.json("job", "tiny", *layout, "--submit", "--", "place.py", "places", **inherited)
    [log] = finished(slurm, job)
    places = {int(rank): json.loads(text) for rank, text in re.findall(r"\[rank(.)\]: (\[.*)", log)}
    first, second = places[0][4], places[2][4]
    assert first != second
    assert places == {
        rank: [str(rank), str(rank % 2), "4", "3", node, "127.0.0.1"]
        for rank, node in enumerate([first, first, second, second])
    }
    assert f"[rank3]: envkit: this rank, on {second}, exited with status 1." in log
    told = account.json("explain", job["id"], status=1)
    assert (told["outcome"], told["rank"], told["error"]) == ("failed", "3", "KeyError: 'label'")


def warn_of_the_limit(slurm, job, log, starts):
    """Do what Slurm does near the limit, and spare the requeued job its two minutes' wait."""
    wait_until(lambda: log.exists() and log.read_text().count("on /") == starts)
    slurm.must("scancel", "--signal=USR1", "--batch", job)
    wait_until(lambda: slurm.field(job, "JobState") in ("PENDING", "FAILED"))


@pytest.mark.parametrize("cluster", ["slurm", *in_full_run("gridengine")], indirect=True)
def test_a_job_saves_is_requeued_on_its_build_and_not_for_ever(cluster, user):
    user.envkit("copy", "tiny", "long")
    account, build = cluster.login(user), user.environment("long").resolve()
    # Grid Engine's job keeps its own time.
    limits = ("--time=1h",) if isinstance(cluster, Slurm) else ("--time=60s", "--save-time=56s")
    options = ("--gpus=0", *limits, "--requeue", "--max-requeues=1", "--submit")
    (user.home / "saving.py").write_text(SAVING)
    job = account.json("job", "long", *options, "--", "bash", "-c", "python saving.py && true")
    log = Path(job["log"])
    if isinstance(cluster, Slurm):
        warn_of_the_limit(cluster, job["id"], log, 1)
        user.envkit("add", "long", "middle")
        # Past the tolerance for clocks, the job looks as if it came after the change.
        subprocess.run(["touch", "-d", "1 hour ago", f"{build}.retired"], check=True)
        account.envkit("clean")
        cluster.must("scontrol", "update", f"job={job['id']}", "StartTime=now")
        warn_of_the_limit(cluster, job["id"], log, 2)
    [text] = finished(cluster, job)
    assert re.findall(r"(?m)^(?:on /.*|saved)$", text) == [f"on {build}", "saved"] * 2
    assert "--max-requeues is 1" in account.json("explain", log, status=1)["error"]
    user.envkit("remove", "long", "--yes")


def test_a_program_that_fails_is_not_requeued(slurm, user):
    options = ("--gpus=0", "--requeue", "--submit", "--", "python", "-c", "exit(3)")
    job = slurm.login(user).json("job", "tiny", *options)
    finished(slurm, job)
    assert (slurm.field(job["id"], "ExitCode"), slurm.field(job["id"], "Restarts")) == ("3:0", "0")


@pytest.mark.parametrize("cluster", ["slurm", "gridengine"], indirect=True)
def test_a_shell_is_in_a_job_with_the_environment(cluster, user):
    account = cluster.login(user)
    typed = 'echo "job ${SLURM_JOB_ID:-$JOB_ID} has $(command -v python)"; exit 7\n'
    options = account.options() | {"stdin": None, "input": typed, "capture_output": True}
    done = subprocess.run(
        account.words([*account.command, "shell", "tiny"]), timeout=120, **options
    )
    python = user.environment("tiny").resolve() / "bin/python"
    assert re.search(rf"(?m)^job \d+ has {python}$", done.stdout), done
    assert done.returncode == 7
    assert not list(user.scratch.glob("envkit/cache/sessions/*"))


@pytest.mark.full
def test_slurm_itself_warns_the_ranks_before_the_limit(slurm, user):
    (user.home / "saving.py").write_text(SAVING)
    options = ("--nodes=2", "--gpus=0", "--requeue", "--time=3m", "--save-time=110s", "--submit")
    job = slurm.login(user).json("job", "tiny", *options, "--", "saving.py")
    wait_until(lambda: slurm.field(job["id"], "Restarts") == "1", 200)
    assert sorted(re.findall(r"\[rank(.)\]: saved", Path(job["log"]).read_text())) == ["0", "1"]
