"""`envkit job --submit`"""

import json
import re

import pytest
from pbs_cluster import Pbs
from schedulers import Slurm, finished
from support import wait_until

from envkit.sites.units import parse_memory, parse_time

ECHO = ["python", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
AWKWARD = [
    *("a b", "it's", '"q"', "$HOME", "`id`", "$(id)", "*", "", "~", "x=y", "a\\b", "é", "--json"),
    *("one\n#$ -l h_rt=1\n#SBATCH --time=0:01", "tab\there", "\r", "!", "done", ";", "%j"),
]


def submit(account, *arguments, **keywords):
    return account.json("job", "tiny", "--submit", *arguments, **keywords)


def last_line(log):
    return json.loads(log.splitlines()[-1])


def test_arguments_arrive_unchanged_and_the_log_folder_is_made(cluster, user):
    folder = user.scratch / "new logs/100%"
    job = submit(cluster.login(user), "--log-dir", folder, "--", *ECHO, *AWKWARD)
    assert job["log"].startswith(str(folder))
    assert [last_line(log) for log in finished(cluster, job)] == [AWKWARD]


def test_only_the_id_is_printed(cluster, user):
    done = cluster.login(user).envkit("job", "tiny", "--submit", "--", "true")
    assert re.fullmatch(r"[0-9]+\n", done.stdout)


def test_an_array_gives_each_task_its_arguments(cluster, user):
    (user.folder / "tasks").write_bytes(b"\xef\xbb\xbf--lr 1\r\n\r\n# no\r\n--name 'a b' '$x'\r\n")
    tasks = ("--each", "", "--array", user.folder / "tasks")
    job = submit(cluster.login(user), *tasks, "--", *ECHO, "all")
    assert list(map(last_line, finished(cluster, job))) == [
        ["all"],
        ["all", "--lr", "1"],
        ["all", "--name", "a b", "$x"],
    ]


@pytest.mark.parametrize(
    ("time", "memory", "slurms", "gridengines"),
    [
        ("2h", "7.5G", ("02:00:00", "7.50G"), ("7200", "3.75G")),
        ("1-00:00", "8GB", ("1-00:00:00", "8G"), ("86400", "4G")),
        ("1h30", "1001 MiB", ("01:30:00", "1001M"), ("5400", "501M")),
    ],
)
def test_times_and_sizes_mean_the_same_to_each(cluster, user, time, memory, slurms, gridengines):
    hold = "--hold" if isinstance(cluster, Slurm) else "-h"
    options = ("--time", time, "--mem", memory, "--gpus", "2", "--cpus", "2", f"--directive={hold}")
    job = submit(cluster.login(user), *options, "--", "true")["id"]
    if isinstance(cluster, Slurm):
        assert (cluster.field(job, "TimeLimit"), cluster.field(job, "MinMemoryNode")) == slurms
        assert cluster.field(job, "TresPerNode") == "gres:gpu:2"
    elif isinstance(cluster, Pbs):
        asked = [
            cluster.field(job, f"Resource_List.{each}") for each in ("walltime", "mem", "ngpus")
        ]
        assert (parse_time(asked[0]), asked[2]) == (int(gridengines[0]), "2")
        assert parse_memory(asked[1]) == parse_memory(memory)
    else:
        asked = dict(re.findall(r"(\w+)=([\w.]+)", cluster.must("qstat", "-j", job)))
        assert (asked["h_rt"], asked["mem_per_core"], asked["gpu"]) == (*gridengines, "2")


def test_a_job_that_could_never_run_is_refused_with_the_schedulers_words(cluster, user):
    folder = user.scratch / "unmade"
    error = submit(cluster.login(user), "--gpus", "9", "--log-dir", folder, "--", "true", status=1)
    assert "refused the job" in error["error"]
    assert re.search("node configuration|no suitable queues|pbsnodes lists 0", error["detail"])
    assert not folder.exists()
    assert not cluster.is_busy()


def test_a_dry_run_only_asks(cluster, user):
    assert submit(cluster.login(user), "--dry-run", "--", "sleep", "99")["id"] is None
    assert not cluster.is_busy()


def test_a_job_without_its_gpu_stops_at_once(cluster, user):
    bare = "--partition=driverless" if isinstance(cluster, Slurm) else "--directive=-v NO_DRIVER=1"
    job = submit(cluster.login(user), bare, "--", "echo", "trained")
    [log] = finished(cluster, job)
    assert "NVIDIA driver (libcuda.so.1) is missing" in log
    assert "trained" not in log
    if isinstance(cluster, Slurm):
        assert cluster.field(job["id"], "JobState") == "FAILED"


def test_an_unknown_slurm_cluster_steers_by_its_own_features(slurm, user):
    account = slurm.login(user)
    assert "--constraint" not in account.envkit("job", "tiny", "--", "true").stdout
    job = submit(account, "--partition", "gpu,gpuq", "--", "true")
    assert slurm.field(job["id"], "Features") in ("v100|a100", "a100|v100")
    job = submit(account, "--gpu-type", "Tesla V100-SXM2-32GB", "--", "printenv", "SLURMD_NODENAME")
    assert finished(slurm, job) == ["volta1\n"]
    error = submit(account, "--partition", "gpuq", "--", "true", status=1)
    assert "fails on the K80" in error["error"]


def test_sherlocks_constraint_names_only_features_that_exist(slurm, user):
    script = (
        slurm.login(user).envkit("job", "tf-1.15-gpu", "--site", "sherlock", "--", "true").stdout
    )
    assert "#SBATCH --constraint=GPU_CC:7.0\n" in script


@pytest.mark.parametrize("site", ["hopper", "jean-zay", "apocrita-slurm", "sherlock", "argo"])
def test_each_slurm_profile_is_accepted(slurm, user, site):
    account = slurm.login(user)
    script = account.envkit(
        "job", "tf-2.4-gpu", "--site", site, "--time", "1h", "--", "true"
    ).stdout
    (user.folder / "job.sh").write_text(script)
    account.run("sbatch", "--test-only", user.folder / "job.sh")


def test_a_card_is_found_by_its_generation_where_no_model_is_named(gridengine, user):
    account, job = gridengine.login(user), ("job", "tiny", "--gpu-type")
    assert "only as volta" in account.envkit(*job, "v100", "--", "true").stderr
    assert "only as" not in account.envkit(*job, "volta", "--", "true").stderr
    for other in ("v100-32gb", "titan v", "t4"):
        assert "has no GPU of type" in account.json(*job, other, "--", "true", status=2)["error"]


def test_bu_counts_gpus_as_the_scheduler_defines_them(gridengine, user):
    threads = "echo $NSLOTS $TF_NUM_INTRAOP_THREADS $TF_NUM_INTEROP_THREADS $OMP_NUM_THREADS"
    options = ("--site", "bu-scc", "--cpus", "3", "--gpus", "2", "--mem", "12G")
    job = submit(gridengine.login(user), *options, "--", "sh", "-c", threads)
    assert "#$ -l gpus=0.6666\n#$ -l gpu_c=6.0\n#$ -l mem_per_core=4G\n" in job["script"]
    assert finished(gridengine, job) == ["3 2 1 2\n"]


def test_a_list_of_types_is_accepted_by_grid_engine(gridengine, user):
    profile = user.folder / "two-types.toml"
    profile.write_text('version = 1\nextends = "apocrita"\n')
    script = user.envkit("job", "tiny", "--site", profile, "--", "echo", "ran").stdout
    assert "#$ -l gpu_type=volta|ampere\n" in script
    (user.folder / "job.sh").write_text(script)
    gridengine.login(user).run("qsub", "-w", "v", user.folder / "job.sh")


def test_a_scheduler_that_is_not_here_is_named(user):
    error = submit(user, "--site", "slurm", "--", "true", status=1, PATH="/nowhere")
    assert "sbatch is not installed here" in error["detail"]


def test_a_local_job_runs_in_the_background(user):
    job = submit(user, "--gpus", "0", "--each", "a", "--each", "'b c'", "--", *ECHO)
    log = user.home / f"python-{job['id']}.out"
    assert job["log"] == str(log)
    wait_until(lambda: log.exists() and log.read_text() == '["a"]\n["b c"]\n')


def test_grid_engine_only_lists_a_jobs_gpu_and_the_job_keeps_to_it(gridengine, user):
    listed = "--directive=-v SGE_HGR_gpu_card=gpu1"
    job = submit(gridengine.login(user), listed, "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert finished(gridengine, job) == ["1\n"]
