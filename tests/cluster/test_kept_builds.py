"""Which build a job gets, and how the scheduler keeps `clean` from deleting it."""

import os

import pytest
from schedulers import Slurm, finished, with_slurm_in_ci
from support import need, wait_until

WAITING = """\
import os, sys, time
print("started", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
import middle
print(middle.VERSION)
"""


@pytest.fixture
def login(cluster, user):
    """The user with an environment `kept`, on a login node that sees no job's processes."""
    user.envkit("create", "tiny-1.0-gpu", "--kind", "venv", "--name", "kept", "--with", "middle<2")
    account = cluster.login(user.after_mounting(""))
    network = [need("nsenter"), f"--target={cluster.init}", *account.namespaces]
    if "--mount" in account.namespaces:
        network.append(f"--wdns={user.home}")
    own_processes = [need("unshare"), "--pid", "--fork", "--mount-proc"]
    account.command, account.network = [*network, *own_processes, *account.command], None
    yield account
    cluster.cancel_all()
    wait_until(lambda: not cluster.is_busy())
    user.envkit("remove", "kept", "--yes")
    user.envkit("clean", "--force")


def submit(login, *options):
    gate = login.scratch / f"gate-{os.urandom(4).hex()}"
    command = ("python", "-B", "-c", WAITING, gate)
    return login.json("job", "kept", "--submit", *options, "--", *command), gate


def test_a_running_job_keeps_its_build_until_it_has_ended(cluster, user, login):
    old = user.environment("kept").resolve()
    job, gate = submit(login)
    log = login.home / job["log"]
    wait_until(lambda: log.exists() and "started" in log.read_text())
    user.envkit("add", "kept", "middle>=2")
    [told] = login.json("clean")
    reason = f"job {job['id']} was submitted before it was replaced, and has not ended"
    assert told["kept"] == [{"build": str(old), "reason": reason, "certain": False}]
    gate.touch()
    assert finished(cluster, job)[0].splitlines()[-1] == "1.0"
    login.envkit("clean")
    assert not old.exists()


@with_slurm_in_ci
def test_a_queued_job_gets_the_build_that_is_current_when_it_starts(cluster, user, login):
    hold, release = (
        ("--hold", ["scontrol", "release"]) if isinstance(cluster, Slurm) else ("-h", ["qrls"])
    )
    job, gate = submit(login, f"--directive={hold}")
    gate.touch()
    user.envkit("add", "kept", "middle>=2")
    cluster.must(*release, job["id"])
    assert finished(cluster, job)[0].splitlines()[-1] == "2.0"
