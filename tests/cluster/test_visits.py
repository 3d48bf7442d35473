"""`envkit doctor --submit`. The nodes' driver is simulated, so no test here trains on a GPU."""

import json
import re
import shutil
import signal

import pytest
from pbs_cluster import Pbs
from schedulers import Slurm, with_slurm_in_ci
from support import in_full_run, wait_until

QUICK = ("doctor", "tiny", "--quick")


def slowly(cluster):
    start = "--export=ALL," if isinstance(cluster, Slurm) else "-v "
    return f"--directive={start}NODE_DELAY=600"


def detach(account, *options):
    return account.json(*QUICK, "--detach", *options)["jobs"][0]["id"]


def collected(account):
    report = account.json("doctor", "tiny", "--collect", status=1)
    return report["jobs"][0]["state"], report["findings"][0]


def wait_for_start(cluster, job):
    if isinstance(cluster, Slurm):
        wait_until(lambda: cluster.field(job, "JobState") == "RUNNING")
    elif isinstance(cluster, Pbs):
        wait_until(lambda: cluster.field(job, "substate") == "42")
    else:
        wait_until(lambda: re.search(rf"{job} .* r ", cluster.must("qstat", "-u", "*")))


def test_the_report_comes_from_the_gpu_node(cluster, user):
    account = cluster.login(user)
    assert account.findings("tiny", "--quick")["gpu"]["status"] == "skip"
    done = account.envkit(*QUICK, "--submit", "--gpu-type", "v100")
    assert re.search(r"pass  Job \S+ ran on ", done.stdout)
    assert "GPU 0: Simulated V100, capability 7.0" in done.stdout
    assert "nothing was run on a GPU" in done.stdout
    assert list((user.scratch / "envkit/cache/visits/tiny").iterdir()) == []


def test_every_kind_of_gpu_gets_a_row_and_is_remembered(slurm, user):
    account = slurm.login(user)
    before = account.json("matrix", "check", "tf-2.22-gpu", "--gpu", "v100")
    shown = account.envkit(*QUICK, "--submit", "--all-gpu-types", status=1).stdout
    assert "unknown:\nfail  The node has no NVIDIA driver" in shown
    rows = shown.splitlines()[-4:]
    cells = {row.split()[0]: re.split(r"  +", row)[2:] for row in rows}
    assert cells == {
        "v100": ["volta1", "Simulated V100", "535.54.03", "no", "pass"],
        "a100": ["ampere1", "Simulated A100", "575.57.08", "no", "pass"],
        "k80": ["kepler1", "Simulated K80", "470.57.02", "no", "fail"],
        "unknown": ["bare1", "-", "-", "no", "fail"],
    }
    # Back on a login node, where the scheduler is not even asked.
    after = user.json("matrix", "check", "tf-2.22-gpu", "--gpu", "v100")
    assert (before["driver"], before["verdict"]) == (None, "works")
    assert (after["driver"], after["verdict"]) == ("535.54.03", "caveat")
    nodes = user.json("matrix", "check", "tf-2.22-gpu")["nodes"]
    assert {n["driver"]: n["verdict"] for n in nodes} == {
        "535.54.03": "caveat",
        "575.57.08": "works",
        "470.57.02": "fails",
    }
    chosen = user.json("create", "tf-gpu", "--dry-run")["entry"]
    assert user.json("matrix", "check", chosen, "--gpu", "k80")["verdict"] != "fails"
    assert "470.57.02" in user.envkit("site").stdout


@with_slurm_in_ci
def test_detach_then_collect_once(cluster, user):
    account = cluster.login(user)
    job = detach(account)
    report = account.json("doctor", "tiny", "--collect")
    assert (report["ok"], report["jobs"][0]["id"]) == (True, job)
    assert "gpu.0" in [finding["id"] for finding in report["findings"]]
    assert "No doctor's job" in account.json("doctor", "tiny", "--collect", status=2)["error"]


def test_a_rejected_job(cluster, user):
    report = cluster.login(user).json(*QUICK, "--submit", "--partition", "nowhere", status=1)
    assert report["jobs"][0]["state"] == "rejected"
    assert re.search("nowhere|Unknown queue", report["findings"][0]["evidence"])


@with_slurm_in_ci
def test_a_held_job_is_kept_until_it_is_released(cluster, user):
    account = cluster.login(user)
    detach(account, f"--directive={'--hold' if isinstance(cluster, Slurm) else '-h'}")
    state, finding = collected(account)
    assert state == "held"
    account.run(*finding["fix"].partition(" && ")[0].split())
    assert account.json("doctor", "tiny", "--collect")["ok"]


def test_a_job_that_can_never_start_is_cancelled(cluster, user):
    account = cluster.login(user)
    if isinstance(cluster, Slurm):
        job = detach(account, "--directive=--time=9-0")
    elif isinstance(cluster, Pbs):
        job = detach(account, "--directive=-l select=1:ngpus=9")
    else:
        job = detach(account, "--directive=-o /nowhere/log")
    state, finding = collected(account)
    assert state == "stuck"
    assert re.search("Partition(TimeLimit|Config)|/nowhere/log|Can Never Run", finding["evidence"])
    wait_until(lambda: not cluster.is_busy(job))


@with_slurm_in_ci
def test_a_killed_job(cluster, user):
    account = cluster.login(user)
    job = detach(account, slowly(cluster))
    wait_for_start(cluster, job)
    cluster.must("scancel" if isinstance(cluster, Slurm) else "qdel", job)
    state, finding = collected(account)
    assert (state, finding["summary"]) == ("killed", f"Job {job} was killed")


@pytest.mark.parametrize("cluster", ["gridengine", *in_full_run("slurm"), "pbs"], indirect=True)
def test_a_job_that_runs_out_of_time(cluster, user):
    account = cluster.login(user)
    job = detach(account, slowly(cluster), "--time", "2s")
    if isinstance(cluster, Slurm):
        # Its shortest limit is a minute.
        wait_for_start(cluster, job)
        cluster.must("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    state, finding = collected(account)
    assert state == "timed-out"
    assert "--time" in finding["fix"]


def test_ctrl_c_cancels_the_job(cluster, user):
    waiting = cluster.login(user).start(*QUICK, "--submit", slowly(cluster), "--json")
    while "is running on" not in waiting.stderr.readline():
        assert waiting.poll() is None
    waiting.send_signal(signal.SIGINT)
    out, _ = waiting.communicate(timeout=60)
    assert (waiting.returncode, json.loads(out)["jobs"][0]["state"]) == (130, "cancelled")
    wait_until(lambda: not cluster.is_busy())


@pytest.mark.full
def test_ctrl_c_keeps_the_reports_that_are_in(slurm, user):
    account = slurm.login(user)
    account.envkit("job", "tiny", "--gpu-type=a100", "--gpus=2", "--submit", "--", "sleep", "99")
    waiting = account.start(*QUICK, "--all-gpu-types", "--partition", "gpu", "--json")
    while not re.fullmatch(r"Job \d+ is waiting[^;]*\n", waiting.stderr.readline()):
        assert waiting.poll() is None
    waiting.send_signal(signal.SIGINT)
    jobs = json.loads(waiting.communicate(timeout=60)[0])["jobs"]
    assert {job["gpu"]: job["state"] for job in jobs} == {"v100": "done", "a100": "cancelled"}
    assert "535.54.03" in user.envkit("site").stdout


def test_the_visit_keeps_to_the_gpu_that_grid_engine_lists(gridengine, user):
    done = gridengine.login(user).envkit(*QUICK, "--submit", "--directive=-v SGE_GPU=1")
    assert re.findall(r"pass  GPU \d", done.stdout) == ["pass  GPU 0"]


@with_slurm_in_ci
def test_an_environment_that_envkit_did_not_make_is_sent_to_a_node(cluster, user):
    account, root = cluster.login(user), user.scratch / "by-hand"
    account.run("python3", "-m", "venv", "--without-pip", root)
    python = ("doctor", "--python", root, "--quick")
    assert "has no framework" in account.json(*python, "--submit", status=2)["error"]
    packages = next(root.glob("lib/*/site-packages"))
    shutil.copytree(user.site_packages("tiny"), packages, dirs_exist_ok=True)
    (packages / "nvidia_any-1.dist-info").mkdir()
    (packages / "nvidia_any-1.dist-info/METADATA").write_text("Name: nvidia-any\nVersion: 1\n")
    account.envkit(*python, "--detach", "--gpu-type", "v100", ENVKIT_PREFIX=user.scratch)
    done = account.envkit(*python, "--collect", status=1, ENVKIT_PREFIX=user.scratch)
    assert "GPU 0: Simulated V100" in done.stdout
    # Without its activation, it does not find its CUDA.
    assert re.search("fail .*libtinycuda", done.stdout)
    shutil.rmtree(root)
