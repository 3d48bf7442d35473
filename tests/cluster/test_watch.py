"""`envkit watch`, with the simulated driver's nvidia-smi."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from pbs_cluster import Pbs
from schedulers import Slurm, with_slurm_in_ci
from support import wait_until

BRIEFLY = ("--count", "2", "--interval", "0.1")
HOLD_GPU = (
    "import ctypes, time; ctypes.CDLL('libcuda.so.1'); print('on', flush=True); time.sleep(99)"
)


@pytest.fixture
def account(cluster, user, simulated_driver):
    account = cluster.login(user)
    # Grid Engine's node is this machine.
    path = {} if isinstance(cluster, Slurm | Pbs) else {"PATH": f"/usr/bin:/bin:{simulated_driver}"}
    return replace(account, variables=account.variables | path)


def start(account, *command, options=("--gpu-type", "v100")):
    job = account.json("job", "tiny", "--submit", *options, "--", *command)
    pattern = Path(job["log"])
    wait_until(lambda: any("on" in log.read_text() for log in pattern.parent.glob(pattern.name)))
    return job["id"]


def training(use, mark):
    return (f"SIMULATED_GPU_USE={use}", "python", "-c", HOLD_GPU, mark)


def test_it_shows_the_jobs_own_processes_over_time(account):
    job = start(account, *training(87, "mine"))
    start(account, *training(87, "another-job"))
    report = account.json("watch", job, *BRIEFLY)
    [gpu] = report["gpus"]
    assert (gpu["idle"], gpu["mean_use_percent"], gpu["peak_memory_mib"]) == (False, 87, 300)
    assert len({sample["time"] for sample in report["samples"]}) == 2
    assert [p["command"].split()[-1] for p in report["samples"][0]["processes"]] == ["mine"]
    assert "is in use: 87% busy" in account.envkit("watch", job, *BRIEFLY).stdout


@with_slurm_in_ci
def test_a_gpu_that_is_held_and_not_used_is_idle(account):
    job = start(account, *training(0, "waiting"))
    assert "is idle: 0% busy" in account.envkit("watch", job, *BRIEFLY, status=1).stderr


@with_slurm_in_ci
def test_a_job_on_the_cpu_is_told_so(account):
    job = start(account, "sh", "-c", "echo on; sleep 99")
    done = account.envkit("watch", job, *BRIEFLY, status=1)
    assert "none of the job's processes is on" in done.stderr


@with_slurm_in_ci
def test_a_task_is_not_taken_for_its_sibling(cluster, account):
    tasks = ("--gpu-type", "v100", "--each", "SIMULATED_GPU_USE=90", "--each", "IDLE=1")
    job = start(account, "sh", "-c", f'env "$1" python -c "{HOLD_GPU}"', "sh", options=tasks)
    busy, idle = (
        (f"{job}_0", f"{job}_1") if isinstance(cluster, Slurm | Pbs) else (f"{job}.1", f"{job}.2")
    )
    logs = f"sh-{job}_*" if isinstance(cluster, Slurm) else f"sh.o{job}.*"
    wait_until(lambda: sum(bool(log.read_text()) for log in account.home.glob(logs)) == 2)
    assert account.json("watch", busy, *BRIEFLY)["ok"]
    assert not account.json("watch", idle, *BRIEFLY, status=1)["ok"]


@pytest.mark.parametrize("cluster", ["slurm", "gridengine"], indirect=True)
def test_the_second_of_two_gpus_is_idle(cluster, account):
    is_slurm = isinstance(cluster, Slurm)
    options = ("--each", "task") if is_slurm else ('--directive=-v SGE_HGR_gpu_card="0 1"',)
    job = start(account, *training(90, "one"), options=("--gpus", "2", *options))
    gpus = account.json("watch", f"{job}_0" if is_slurm else job, *BRIEFLY, status=1)["gpus"]
    assert [(gpu["gpu"], gpu["idle"]) for gpu in gpus] == [(0, False), (1, True)]


@with_slurm_in_ci
def test_only_a_running_job_can_be_watched(cluster, account):
    hold = "--hold" if isinstance(cluster, Slurm) else "-h"
    job = account.json("job", "tiny", "--submit", f"--directive={hold}", "--", "true")["id"]
    assert re.match(rf"Job {job}(.pbs)? is held", account.json("watch", job, status=1)["error"])
    assert "no job 99999" in account.json("watch", "99999", status=2)["error"]
    assert "not a job's id" in account.json("watch", "1;$(id)", status=2)["error"]
