"""A packed environment in real Slurm jobs."""

import re

import pytest
from images import holders_of
from schedulers import finished
from support import in_full_run, wait_until

RANK = "import os, tiny; print('way', os.environ['_ENVKIT_WAY'])"
# It starts a step on both nodes and submits a job, as a sweep or Dask would.
FROM_INSIDE = f"""
import subprocess, sys
subprocess.run(["srun", "--nodes=2", "--ntasks=2", sys.executable, "-c", {RANK!r}], check=True)
subprocess.run(["sbatch", "--output=child.log", "--wrap", "python rank.py"], check=True)
"""


@pytest.fixture(scope="module")
def packer(colleague, image_tools):
    account = colleague("cluster-packer")
    account.variables["ENVKIT_TMPDIR"] = account.scratch
    account.envkit("create", "tiny-1.0-gpu", "--kind", "venv", "--name", "tiny", "--packed")
    (account.home / "rank.py").write_text(RANK)
    return account


@pytest.mark.parametrize("way", ["squashfuse", *in_full_run("apptainer", "unpack")])
def test_slurms_commands_work_from_inside(slurm, packer, way, request):
    variables = {"ENVKIT_ENTER": way}
    if way == "apptainer":
        variables["PATH"] = f"{request.getfixturevalue('apptainer')}:/usr/bin:/bin"
    child = packer.home / "child.log"
    child.unlink(missing_ok=True)
    command = ("--nodes=2", "--launch=none", "--submit", "--", "python", "-c", FROM_INSIDE)
    [log] = finished(slurm, slurm.login(packer).json("job", "tiny", *command, **variables))
    assert re.findall(r"way (\w+)", log) == [way, way], log
    wait_until(lambda: not slurm.is_busy())
    assert child.read_text() == f"way {way}\n"


def test_ranks_that_are_killed_leave_no_mount(slurm, packer):
    waiting = f"{RANK}; import time; time.sleep(999)"
    command = ("--nodes=2", "--gpus=2", "--submit", "--", "python", "-c", waiting)
    job = slurm.login(packer).json("job", "tiny", *command)
    log, build = packer.home / job["log"], packer.environment("tiny").resolve()
    wait_until(lambda: log.exists() and log.read_text().count("way squashfuse") == 4)
    assert "squashfuse_ll" in holders_of(build)
    # The sampler watches from outside the image, where it can see every step.
    wait_until((packer.home / f".envkit-usage/{job['id']}.json").exists)
    slurm.must("scancel", "--signal=KILL", "--full", job["id"])
    wait_until(lambda: not holders_of(build), 30)
