"""`envkit jobs` and `envkit explain JOB`, on Slurm with accounting, Grid Engine and PBS."""

import json
import re
import shutil
from pathlib import Path

import pytest
from pbs_cluster import Pbs
from schedulers import Slurm, finished
from support import in_full_run, wait_until

TRAIN = """
import ctypes, sys, time
ctypes.CDLL("libcuda.so.1")
data = bytearray(60 << 20)
print("on", flush=True)
time.sleep(float(sys.argv[1]))
{"fine": lambda: 0, "key": lambda: {}["label"], "zero": lambda: 1 / 0}[sys.argv[2]]()
"""


@pytest.fixture(params=["accounted_slurm", "running_gridengine", "pbs"])
def cluster(request):
    cluster = request.getfixturevalue(request.param)
    yield cluster
    cluster.cancel_all()


@pytest.fixture
def member(user):
    """The test clusters all count their jobs from 1, and the two Slurms have one name."""
    shutil.rmtree(user.home / ".local/state/envkit/jobs", ignore_errors=True)
    shutil.rmtree(user.home / ".envkit-usage", ignore_errors=True)
    for log in [*user.home.glob("*.out"), *user.home.glob("*.o[0-9]*")]:
        log.unlink()
    (user.home / "train.py").write_text(TRAIN)
    return user


def submit(account, *words, options=("--gpus", "0")):
    command = ["SIMULATED_GPU_USE=80", "python", "train.py", *words]
    return account.json("job", "tiny", "--submit", *options, "--", *command)


def has_started(job):
    pattern = Path(job["log"])
    return any("on" in log.read_text() for log in pattern.parent.glob(pattern.name))


def wait_for_states(account, **states):
    def is_so():
        listed = {each["id"]: each["state"] for each in account.json("jobs")}
        return all(listed[job] == state for job, state in states.items())

    wait_until(is_so, 120)


def test_each_ending_is_explained_from_the_jobs_number(cluster, member):
    account = cluster.login(member)
    late = submit(account, "999", "fine", options=("--gpus", "0", "--time", "3s"))
    good = submit(account, "3", "fine", options=("--gpu-type", "v100", "--mem", "16G"))
    bad, unwanted = submit(account, "0", "key"), submit(account, "999", "fine")
    wait_until(lambda: has_started(late) and has_started(unwanted))
    if isinstance(cluster, Slurm):
        # Its limits are whole minutes.
        cluster.must("scontrol", "update", f"job={late['id']}", "EndTime=now+1")
    assert "Still running" in account.envkit("explain", unwanted["id"]).stdout
    assert account.envkit("jobs", "log").stdout == "on\n"
    assert not account.json("jobs", "cancel", unwanted["id"], "--dry-run")["cancelled"]
    assert account.json("jobs", "cancel", unwanted["id"])["cancelled"]
    states = {"killed": unwanted, "failed": bad, "done": good, "timed-out": late}
    wait_for_states(account, **{job["id"]: state for state, job in states.items()})
    listed = account.json("jobs")
    assert [(each["state"], each["log"]) for each in listed] == [
        (state, job["log"]) for state, job in states.items()
    ]
    assert {(each["name"], each["environment"]) for each in listed} == {("train", "tiny")}

    found = account.json("explain", bad["id"], status=1)
    assert (found["outcome"], found["error"]) == ("failed", "KeyError: 'label'")
    assert (found["blame"], found["job"]["exit_status"]) == ("program", 1)
    for job, cause in ((late, "time-limit"), (unwanted, "job-cancelled")):
        found = account.json("explain", job["id"], status=1)
        assert (found["outcome"], [each["id"] for each in found["causes"]]) == ("killed", [cause])
    latest = account.envkit("explain", status=1)
    assert f"Your latest job is {unwanted['id']}" in latest.stderr

    found = account.json("explain", good["id"])
    assert (found["outcome"], found["gpu_used"], found["unknown"]) == ("succeeded", True, [])
    assert found["job"]["seconds"] >= 3 and found["usage"]["peak_memory_mib"] >= 60
    assert found["suggestion"] == {"mem": "1G", "time": "10m", "gpus": None}
    report = member.scratch / "ticket.md"
    shown = account.envkit("explain", good["id"], "--report", report).stdout
    assert re.search(r"use +▇+  80% on average", shown) and "535.54.03" in shown
    for part in ("tiny==1.0.0", "Outcome: succeeded", "python train.py 3 fine", "Simulated V100"):
        assert part in report.read_text()


@pytest.mark.parametrize(
    "cluster", ["accounted_slurm", *in_full_run("running_gridengine"), "pbs"], indirect=True
)
def test_an_arrays_tasks_are_grouped_and_the_failed_ones_run_again(cluster, member):
    account, first = cluster.login(member), int(not isinstance(cluster, Slurm | Pbs))
    (member.home / "tasks").write_text("key\nfine\nzero\nkey\n")
    job = submit(account, "0", options=("--gpus", "0", "--array", "tasks%3"))
    assert re.search("--array=0-3%3|-tc 3|-J 0-3%3", job["script"])
    wait_until(lambda: account.json("jobs")[0]["reason"] == "3 of 4 tasks failed", 120)
    wait_for_states(account, **{job["id"]: "failed"})
    assert "3 of 4 tasks failed" in account.json("watch", job["id"], status=1)["error"]
    groups = account.json("explain", job["id"], status=1)["tasks"]
    assert [(each["tasks"], each["error"]) for each in groups] == [
        ([first, first + 3], "KeyError: 'label'"),
        ([first + 2], "ZeroDivisionError: division by zero"),
        ([first + 1], None),
    ]
    one = f"{job['id']}{'._'[not first]}{first + 1}"
    assert account.json("explain", one)["outcome"] == "succeeded"

    (member.home / "train.py").write_text("import sys; print('ran', sys.argv[2])")
    again = account.json("jobs", "retry", job["id"], "--mem", "3G")
    ran = [log for log in finished(cluster, again) if "ran" in log]
    assert ran == ["ran key\n", "ran zero\n", "ran key\n"]
    wait_for_states(account, **{again["id"]: "done"})
    assert (
        "nothing of it has failed" in account.json("jobs", "retry", again["id"], status=1)["error"]
    )


@pytest.mark.parametrize(
    "cluster", ["accounted_slurm", *in_full_run("running_gridengine")], indirect=True
)
def test_a_job_that_envkit_did_not_submit(cluster, member):
    account = cluster.login(member)
    directives = "#SBATCH -o by-hand.txt\n#$ -cwd -S /bin/sh -N mine\n"
    (member.home / "job.sh").write_text(f"#!/bin/sh\n{directives}absent-program\n")
    words = ("sbatch", "--parsable") if isinstance(cluster, Slurm) else ("qsub", "-terse")
    job = account.run(*words, "job.sh").stdout.strip()
    wait_until(lambda: not cluster.is_busy(job))
    accounts = ("sacct", "-j", job) if isinstance(cluster, Slurm) else ("qacct", "-j", job)
    wait_until(lambda: re.search("127:0|exit_status", cluster.root(*accounts)))
    if isinstance(cluster, Slurm):
        # The command that names the script may reach the accounts after the status.
        wait_until(lambda: "job.sh" in cluster.root("sacct", "-Pj", job, "--format=SubmitLine"))
    # As some minutes later, when Slurm has forgotten the job.
    forgetful = cluster.script("scontrol", "echo Invalid job id specified; exit 1").parent
    found = account.json("explain", status=1, PATH=f"{forgetful}:/usr/bin:/bin")
    (forgetful / "scontrol").unlink()
    assert (found["job"]["id"], found["job"]["exit_status"]) == (job, 127)
    assert [each["id"] for each in found["causes"]][:1] == ["command-not-found"], found
    assert "no job 99999" in account.json("explain", "99999", status=2)["error"]


def test_a_job_is_followed_to_the_cluster_that_it_went_to(accounted_slurm, member):
    account = accounted_slurm.login(member)
    options = ("--gpus", "0", "--directive=--clusters=testbed")
    job = submit(account, "999", "fine", options=options)
    [record] = (member.home / ".local/state/envkit/jobs").iterdir()
    assert json.loads(record.read_text())["id"] == f"{job['id']};testbed"
    wait_until(lambda: has_started(job))
    filters = {"SQUEUE_PARTITION": "cpu", "SCANCEL_PARTITION": "cpu"}
    assert account.json("jobs", **filters)[0]["state"] == "running"
    account.envkit("jobs", "cancel", job["id"], **filters)
    wait_for_states(account, **{job["id"]: "killed"})


def test_without_accounting_it_says_what_it_could_not_know(slurm, member):
    account = slurm.login(member)
    job = submit(account, "0", "key")
    finished(slurm, job)
    assert "peak memory is not known" in account.envkit("explain", job["id"], status=1).stdout
    shutil.rmtree(member.home / ".local/state/envkit/jobs")
    (member.home / "slurm-99998.out").write_text("Epoch 1/9\n")
    found = account.json("explain", "99998")
    assert found["outcome"] == "unknown" and "No accounting has this job" in found["unknown"][0]


def test_the_scheduler_checks_a_script_too(slurm, member):
    (member.home / "job.sh").write_text("#!/bin/sh\n#SBATCH --partition=absent\ntrue\n")
    [cause] = slurm.login(member).json("explain", "job.sh", status=1)["causes"]
    assert "invalid partition" in cause["evidence"].lower()
    assert not slurm.is_busy()


def test_a_local_job_is_listed_and_cancelled(member):
    job = member.json("job", "tiny", "--submit", "--gpus", "0", "--", "sleep", "99")
    wait_for_states(member, **{job["id"]: "running"})
    assert member.json("jobs", "cancel", job["id"])["cancelled"]
    wait_for_states(member, **{job["id"]: "unknown"})
    assert "already ended" in member.envkit("jobs", "cancel", job["id"]).stdout
