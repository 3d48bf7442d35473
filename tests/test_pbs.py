"""PBS, from what OpenPBS 23.06 printed. tests/cluster has the tests for a running one."""

import shlex
from pathlib import Path

import pytest
from support import CHECKOUT
from test_job_scripts import directives, script

from envkit.sites.profile import Jobs
from envkit.sites.schedulers.pbs_accounting import runs_of
from envkit.sites.schedulers.pbs_output import read_blocks
from envkit.sites.schedulers.pbs_survey import Cluster

SAMPLES = CHECKOUT / "tests/samples/pbs"
REPLAY = f"""#!/bin/sh
cd {shlex.quote(str(SAMPLES))}
case "${{0##*/}} $*" in
"qstat --version") echo "pbs_version = 23.06.06" ;;
"qstat -Bf") cat server.txt ;;
"qstat -Qf") cat queues.txt ;;
"pbsnodes -av") cat nodes.txt ;;
"qstat -x"*) cat "${{WITH_HISTORY:-job-unknown}}.txt" ;;
"qstat -f"*) cat job-running.txt ;;
qsub*) echo "$*" >>"$HOME/asked"; echo "1[].pbs" ;;
qdel*) echo "qdel $*" >>"$HOME/asked" ;;
esac
"""


@pytest.fixture
def replayed(made):
    """An account whose PBS commands print the samples."""
    programs = made.folder / "pbs"
    programs.mkdir()
    for name in ("qstat", "qsub", "qdel", "qselect", "pbsnodes"):
        (programs / name).write_text(REPLAY)
        (programs / name).chmod(0o755)
    made.variables |= {"PATH": f"{programs}:/usr/bin:/bin", "ENVKIT_SITE": None}
    made.variables["PBS_CONF_FILE"] = programs / "pbs.conf"
    return made


def runs(sample):
    return runs_of(read_blocks((SAMPLES / f"job-{sample}.txt").read_text()))


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("done", [("0", "done", None, 0)]),
        ("never", [("2", "stuck", None, None)]),
        ("held", [("8", "held", None, None)]),
        ("deleted", [("0", "killed", "job-cancelled", 143)]),
        ("running", [("13", "running", None, None)]),
        ("held-array", [("14[0]", "held", None, None), ("14[1]", "held", None, None)]),
        ("unknown", []),
        (
            "array",
            [
                ("1[0]", "failed", None, 3),
                ("1[1]", "timed-out", "time-limit", None),
                ("1[2]", "failed", None, 137),
                ("1[3]", "done", None, 0),
            ],
        ),
    ],
)
def test_each_ending(sample, expected):
    assert [(run.id, run.state, run.stop, run.exit_status) for run in runs(sample)] == expected


def test_a_jobs_figures_and_logs():
    [run] = runs("done")
    assert (run.seconds, run.time_limit, run.memory_limit, run.gpus) == (3, 60, 2 << 30, 2)
    assert (run.nodes, run.directory, run.peak_memory) == (
        "volta1,ampere1",
        "/home/nobody",
        8916 << 10,
    )
    assert "/home/nobody/lo gs/0.pbs.OU" in run.logs
    assert runs("array")[1].logs[0] == "/home/nobody/arr-1.log"


def test_the_cluster_is_found_with_its_queues_and_gpus(replayed):
    site = replayed.json("site")
    assert (site["scheduler"], site["jobs"]["gpu_partition"]) == ("pbs", "workq")
    limits = {name: each["max_time"] for name, each in site["partition"].items()}
    assert limits == {"workq": "48:00:00", "short": "01:00:00", "routed": "48:00:00"}
    assert [each["model"] for each in site["partition"]["routed"]["gpus"]] == ["V100", "A100"]
    asked = directives(script(replayed, "pbs", "--gpu-type", "a100", "--mem", "7.5G"))
    assert "-l select=1:ncpus=2:ngpus=1:mem=7680mb:gpu_type=a100" in asked
    planned = replayed.json("doctor", "--all-nodes", "--dry-run")["jobs"]
    assert [(each["gpu"], "host=" in str(each["directives"])) for each in planned] == [
        *(("volta1", True), ("ampere1", True), ("ampere2", False))
    ]


def test_a_job_is_checked_submitted_and_found_again(replayed):
    job = ("job", "tiny-1.0-gpu", "--each=a", "--each=b", "--submit")
    error = replayed.json(*job, "--gpus", "3", "--", "true", status=1)
    assert "pbsnodes lists 0" in error["detail"]
    replayed.envkit(*job, "--dry-run", "--", "true")
    held, deleted = (replayed.home / "asked").read_text().splitlines()
    assert (held[:7], deleted) == ("-h -m n", "qdel -x 1[].pbs")
    submitted = replayed.json(*job, "--log-dir", replayed.scratch, "--", "true")
    (replayed.scratch / "1[1].pbs.OU").write_text(
        "=>> PBS: job killed: walltime 10 exceeded limit 8\n"
    )
    assert len(list(replayed.scratch.glob(Path(submitted["log"]).name))) == 1
    [listed] = replayed.json("jobs", WITH_HISTORY="job-array")
    assert (listed["id"], listed["reason"]) == ("1", "2 of 2 tasks failed")
    for spelling in ("1[1]", "1_1", "1[1].pbs"):
        assert (
            "walltime 10"
            in replayed.envkit("jobs", "log", spelling, WITH_HISTORY="job-array").stdout
        )


def test_a_server_without_a_history_is_asked_for_its_queue(replayed):
    assert "Still running" in replayed.envkit("explain", "13", WITH_HISTORY="no-history").stdout


def test_nodes_as_centres_publish_them():
    """ALCF's have `gputype`, and MetaCentrum's a list of queues. Here, a host has two vnodes."""
    queues = "Queue: gpu\n    default_chunk.queue_list = q_gpu\n    enabled = True\n\n"
    queues += "Queue: cpu\n    resources_max.ngpus = 0\n    enabled = True\n"
    vnode = "{0}[{1}]\n" + "".join(
        f"     resources_available.{line}\n"
        for line in ("host = {0}", "ngpus = 2", "gputype = {2}", "queue_list = q_2h,{3}")
    )
    nodes = [("a", 0, "A100", "q_gpu"), ("a", 1, "A100", "q_gpu"), ("b", 0, "H100", "q_own")]
    survey = Cluster.read("", queues, "\n".join(vnode.format(*each) for each in nodes)).survey(
        Jobs()
    )
    assert [(each.kind.model, each.gpus) for each in survey.groups["gpu"]] == [("A100", 4)]
    assert (survey.partitions["cpu"].gpus, survey.jobs.gpu_type_resource) == ((), "gputype")


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("polaris", ["-A p", "-l select=2:system=polaris", "-l filesystems=home:eagle"]),
        ("derecho", ["-q main", "-l select=2:ncpus=64:ngpus=4:mem=448gb", "-l place=scatter"]),
        ("casper", ["-l select=2:ncpus=16:ngpus=4:mem=128gb:gpu_type=a100_80gb"]),
        ("metacentrum", ["-l select=2:ncpus=8:ngpus=4:mem=64gb:gpu_cap=compute_70"]),
        ("gadi", ["-P p", "-q gpuvolta", "-l ncpus=96", "-l ngpus=8", "-l mem=384gb"]),
    ],
)
def test_each_centres_form_of_request(account, site, expected):
    text = script(account, site, "--nodes=2", "--gpus=4", "--account=p", entry="torch-2.10-gpu")
    assert set(expected) <= set(directives(text))
    assert ("select" in text) == (site != "gadi")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--array=0-4%2"], "0-4%2"),
        (["--array=0-6", "--only=2,6"], "2-6:4"),
        (["--each=a"], "0-1:2"),
    ],
)
def test_arrays(account, options, expected):
    assert f"-J {expected}" in directives(script(account, "pbs", *options))


def test_what_pbs_cannot_do_is_refused(account):
    for option, reason in (("--requeue", "operators"), ("--qos=x", "no QOS")):
        error = account.json("job", "tf-2.4-gpu", "--site=pbs", option, "--", "true", status=2)
        assert reason in error["error"]


def test_an_unknown_scheduler_is_named_with_the_options_that_are_lost(account):
    (account.folder / "bsub").touch(0o755)
    variables = {"PATH": f"{account.folder}:/usr/bin:/bin", "ENVKIT_SITE": None}
    job = ("job", "tf-2.4-gpu", "--time=2h", "--mem=9G", "--", "true")
    warning = account.envkit(*job, **variables).stderr
    assert "does not know LSF" in warning and "for: --time, --mem." in warning
