"""What only PBS does, on a real one. The tests with the `cluster` fixture run on it too."""

import json
import re
import shlex

import pytest
import yaml
from schedulers import finished
from test_launch import PLACE


def test_ranks_start_on_each_node_and_the_one_that_fails_ends_the_job(pbs, user):
    account = pbs.login(user)
    text = PLACE.replace("SLURMD_NODENAME", "PBS_NODENUM")
    (user.home / "place.py").write_text(text)
    account.run("mkdir", "pbs places")
    layout = ("--nodes=2", "--gpus=2", "--cpus=6", "--gpu-type=a100")
    job = account.json("job", "tiny", *layout, "--submit", "--", "place.py", "pbs places")
    [log] = finished(pbs, job)
    places = {int(rank): json.loads(text) for rank, text in re.findall(r"\[rank(.)\]: (\[.*)", log)}
    assert places == {
        rank: [str(rank), str(rank % 2), "4", "3", str(rank // 2), "ampere1"] for rank in range(4)
    }
    told = account.json("explain", job["id"], status=1)
    assert (told["outcome"], told["rank"], told["error"]) == ("failed", "3", "KeyError: 'label'")
    assert not list(user.home.glob(".envkit-usage/.envkit-task-*"))


def test_an_array_of_one_task_and_a_log_directory(pbs, user):
    account = pbs.login(user)
    job = account.json("job", "tiny", "--each=x", "--log-dir=logs", "--submit", "--", "echo")
    assert finished(pbs, job) == ["x\n"]
    assert account.envkit("jobs", "log", job["id"]).stdout.endswith("x\n")


def test_a_shell_needs_a_terminal(pbs, user):
    account = pbs.login(user)
    assert "only to a terminal" in account.envkit("shell", "tiny", status=2).stderr
    typed = "echo in $PBS_ENVIRONMENT with $(command -v python); exit"
    shell = shlex.quote(f"{user.command[0]} shell tiny")
    line = f"(sleep 10; echo {shlex.quote(typed)}; sleep 3) | script -qec {shell} /dev/null"
    shown = account.run("sh", "-c", line, SHELL="/bin/bash").stdout
    assert f"in PBS_INTERACTIVE with {user.environment('tiny').resolve()}/bin/python" in shown


@pytest.mark.parametrize("site", ["pbs", "gadi", "derecho", "casper"])
def test_each_form_of_request_is_accepted(pbs, user, site):
    options = ("--site", site, "--partition=workq", "--account=p", "--submit", "--dry-run")
    pbs.login(user).envkit("job", "tiny", *options, "--", "true")
    assert not pbs.is_busy()


def test_dasks_workers_get_a_gpu(pbs, user, newcomer):
    account = pbs.login(user)
    account.envkit("dask", "tiny", "--gpu-type=v100")
    [file] = user.environment("tiny").glob("etc/dask/*.yaml")
    assert "ngpus=1" in yaml.safe_load(file.read_text())["jobqueue"]["pbs"]["resource-spec"]
    real = newcomer("dask-for-pbs")
    real.run("python3", "-m", "venv", "dask")
    real.run("dask/bin/pip", "install", "dask-jobqueue")
    code = "import dask_jobqueue as d; print(d.PBSCluster().job_script())"
    script = account.run(real.home / "dask/bin/python", "-c", code, DASK_CONFIG=file).stdout
    # The tiny environment has no Dask, so the worker gives way to a look at what it would get.
    look = re.sub(r"(?m)^.* -m distributed.cli.*", "python -c 'import tiny; print(tiny)'", script)
    (user.home / "worker.sh").write_text(look)
    job = account.run("qsub", "worker.sh").stdout.partition(".")[0]
    [log] = finished(pbs, {"id": job, "log": user.home / f"dask-worker.o{job}"})
    assert "module 'tiny'" in log
    assert "ngpus=1" in pbs.field(job, "exec_vnode")
