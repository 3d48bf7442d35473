"""`envkit job`, as far as the script. tests/cluster submits them."""

import json
import os
import shutil
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need

from envkit.errors import UsageError
from envkit.jobs.quoting import join
from envkit.sites.loading import load_site, shipped_names
from envkit.sites.units import parse_memory, parse_time

TRAIN = ("--", "python", "train.py")


def script(account, site, *options, entry="tf-2.4-gpu", **keywords):
    return account.envkit("job", entry, "--site", site, *options, *TRAIN, **keywords).stdout


def directives(text):
    return [
        x.split(" ", 1)[1] for x in text.splitlines() if x.startswith(("#SBATCH", "#$", "#PBS"))
    ]


def shellcheck(text):
    done = subprocess.run([need("shellcheck"), "-"], input=os.fsencode(text), capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_argo(account):
    assert directives(script(account, "argo", "--time", "0-00:15", USER="someone")) == [
        *("--job-name=train", "--partition=gpuq", "--qos=normal", "--nodes=1", "--ntasks=1"),
        *("--gres=gpu:1", "--cpus-per-task=2", "--mem=5G", "--time=00:15:00"),
        *("--output=/scratch/someone/%x-%j.out", "--mail-user=someone@gmu.edu"),
        "--mail-type=BEGIN,END,FAIL",
    ]
    assert "mail" not in script(account, "argo", "--mail", "none")


def test_jean_zay(account):
    text = script(account, "jean-zay", "--each=--lr 0.1", "--each=--lr 1", IDRPROJ="abc")
    assert directives(text) == [
        *("--job-name=train", "--account=abc@v100", "--qos=qos_gpu-dev", "--nodes=1", "--ntasks=1"),
        *("--gres=gpu:1", "--cpus-per-task=10", "--time=02:00:00", "--array=0-1"),
        *("--output=%x-%A_%a.out", "--hint=nomultithread", "--distribution=block:block"),
    ]
    assert text.index("module purge") < text.index("/activate") < text.index("exec srun")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--time", "3h"], {"--qos=qos_gpu-t3"}),
        (["--time", "2d"], {"--qos=qos_gpu-t4"}),
        (["--array", "1-11"], {"--qos=qos_gpu-t3", "--array=0-10"}),
        (["--gpu-type", "v100-32g"], {"--constraint=v100-32g", "--account=x@v100"}),
        (["--gpus", "8", "--partition", "gpu_p2"], {"--partition=gpu_p2", "--cpus-per-task=24"}),
        (["--gpus", "0"], {"--account=x@cpu"}),
        (
            ["--gpu-type", "A100", "--gpus", "2"],
            {
                "--constraint=a100",
                "--account=x@a100",
                "--qos=qos_gpu_a100-dev",
                "--cpus-per-task=16",
            },
        ),
    ],
)
def test_jean_zays_rules(account, options, expected):
    assert expected <= set(directives(script(account, "jean-zay", "--account", "x", *options)))


def test_bu_scc(account):
    done = account.envkit("job", "tf-2.4-gpu", "--site", "bu-scc", "--cpus", "1", *TRAIN)
    assert {"-pe omp 2", "-l gpus=1", "-l gpu_c=3.5"} <= set(directives(done.stdout))
    assert "at least 2 cores" in done.stderr
    assert "-l gpu_c=6.0" in directives(script(account, "bu-scc", entry="tf-2.22-gpu"))
    old = account.envkit("job", "tf-1.10-gpu", "--site", "bu-scc", *TRAIN)
    assert "-l gpu_type=K40m|P100|V100" in directives(old.stdout)
    assert "ConfigProto" in old.stdout
    assert "ConfigProto" in old.stderr
    assert "ConfigProto" not in done.stdout + done.stderr


@pytest.mark.parametrize(("cores", "share"), [(2, "0.5"), (4, "0.25"), (8, "0.125"), (6, "0.1666")])
def test_bu_scc_by_the_core(account, cores, share):
    profile = account.folder / "old.toml"
    profile.write_text('version = 1\nextends = "bu-scc"\njobs.gpu_request = "per-core"\n')
    assert f"-l gpus={share}" in directives(script(account, profile, "--cpus", cores))


def test_apocrita(account):
    asked = directives(script(account, "apocrita", "--gpus", "2", "--time", "240:0:0"))
    assert {"-pe smp 16", "-l gpu=2", "-l h_vmem=7.5G", "-l h_rt=240:00:00", "-cwd"} <= set(asked)
    asked = directives(script(account, "apocrita-slurm", "--gpus", "2"))
    assert {"--cpus-per-task=16", "--gres=gpu:2", "--mem-per-cpu=11G"} <= set(asked)
    assert "--partition=gpushort" in asked
    assert "--partition=gpu" in directives(script(account, "apocrita-slurm", "--time", "2h"))


def test_sherlock(account):
    asked = directives(script(account, "sherlock", "--cpus", "20", "--time", "1-"))
    assert {"--partition=gpu", "--gpus=1", "--cpus-per-task=20", "--time=24:00:00"} <= set(asked)
    assert not any("constraint" in each for each in asked)
    old = directives(script(account, "sherlock", entry="tf-1.15-gpu"))
    assert '--constraint="GPU_CC:6.0|GPU_CC:6.1|GPU_CC:7.0|GPU_CC:7.5"' in old


def test_a_queue_keeps_the_choice_of_gpus(account):
    for queue in ("all.q", "gpu"):
        asked = directives(script(account, "apocrita", "--partition", queue, entry="tf-2.22-gpu"))
        assert {f"-q {queue}", "-l gpu_type=volta|ampere"} <= set(asked)


def test_sherlocks_gpus_by_capability_or_by_feature(account):
    assert "--constraint=GPU_CC:8.6" in directives(script(account, "sherlock", "--gpu-type", "8.6"))
    own = "GPU_SKU:A100_SXM4"
    assert f"--constraint={own}" in directives(script(account, "sherlock", "--gpu-type", own))


def test_a_command_without_its_dashes_is_refused(account):
    done = account.envkit("job", "tf-2.4-gpu", "python", "train.py", "--time", "5h", status=2)
    assert "after `--`" in done.stderr


def test_hopper_always_names_a_type(account):
    assert "--gres=gpu:A100.80gb:1" in directives(script(account, "hopper"))
    assert "--gres=gpu:1g.10gb:1" in directives(script(account, "hopper", "--gpu-type", "1g.10gb"))


@pytest.mark.parametrize("site", shipped_names())
def test_each_sites_script_is_short_and_passes_shellcheck(account, site):
    is_arm = any(kind.gpu.has_arm_host for kind in load_site(site).gpu_kinds)
    options = ("--each", "a", "--each", "'$b'", "--directive=#SBATCH -x y")
    text = script(account, site, *options, entry="torch-2.16-gpu" if is_arm else "tf-2.4-gpu")
    shellcheck(text)
    assert len(text.splitlines()) < 40
    assert ("-x y" in directives(text)) == (site != "local")


ANY_WORD = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
SHELLS_OWN = st.text("\"'`$\\!~#=*{},; \n-a\u201c\udcff", max_size=6)


@settings(max_examples=10)
@given(st.lists(ANY_WORD | SHELLS_OWN, min_size=60, max_size=60))
def test_any_word_arrives_unchanged_on_one_line(words):
    line = f"exec printf '%s\\0' {join(words)}"
    assert "\n" not in line
    shellcheck(f"#!/bin/bash\n{line}\n")
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert list(map(os.fsdecode, printed.split(b"\0")[:-1])) == words


@pytest.mark.parametrize(
    ("minutes", "spellings"),
    [
        (120, ["2h", "2H", " 2 hours", "120", "120m", "2:00:00", "0-2", "0-02:00", "7200s"]),
        (90, ["1.5h", "1h30", "1h30m", "1h 30min", "90:00", "01:30:00"]),
        (1440, ["1d", "1-", "1-00:00", "1-00:00:00", "24:0:0", "1 day"]),
    ],
)
def test_times(minutes, spellings):
    assert {parse_time(each) for each in spellings} == {minutes * 60}


def test_sizes():
    assert {parse_memory(s) for s in ("7.5G", "7.5 gb", "7.5GiB", "7680", "7680M")} == {7680 << 20}
    assert parse_memory("1T") == 1 << 40


@pytest.mark.parametrize("parse", [parse_time, parse_memory])
@pytest.mark.parametrize("typed", ["", "0", "-1", "soon", "2x", "1e9", "1:2:3:4", "9" * 99, "²h"])
def test_what_is_neither(parse, typed):
    with pytest.raises(UsageError):
        parse(typed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mem", "16"], "has no unit"),
        (["--gpus", "8"], "--partition gpu_p2"),
        (["--time", "101h"], "allows 100 h"),
        (["--account", "a\n#SBATCH -x"], "cannot be a job's account"),
        (["--mail", "a b"], "cannot be a job's mail"),
        (["--directive", "-x\nrm -r ~"], "not one directive"),
        (["--gpu-type", "k80"], "has no GPU of type"),
        (["--gpu-type", "a100", "--gpus", "0"], "for a job with GPUs"),
        (["--each", "'open"], "No closing quotation"),
        (["--array", "0-99999999"], "10,000 tasks"),
        (["--array", "/dev/null"], "from 1 to"),
        (["--log-dir", "a\nb"], "cannot write its log"),
        (["--", "python train.py"], "is one word"),
    ],
)
def test_mistakes(account, options, message):
    command = () if "--" in options else TRAIN
    error = account.json("job", "tf-2.4-gpu", "--site", "jean-zay", *options, *command, status=2)
    assert message in error["error"]


def test_jobs_that_would_not_use_a_gpu_are_refused(account):
    assert (
        "CPU build" in account.json("job", "tf-2.4-cpu", "--gpus", "1", *TRAIN, status=2)["error"]
    )
    error = account.json("job", "tf-2.22-gpu", "--site", "argo", *TRAIN, status=1)
    assert "fails on the K80" in error["error"]
    assert (
        "no environment" in account.json("job", "tf-2.4-gpu", "--submit", *TRAIN, status=2)["error"]
    )


def test_a_job_is_kept_off_blackwell_and_arm_nodes(account):
    kinds = (f'{{ model = "{m}", constraint = "{m}" }}' for m in ("rtx5090", "gh200", "h100"))
    profile = account.folder / "site.toml"
    profile.write_text(
        'version = 1\nscheduler = "slurm"\njobs.gpu_partition = "gpu"\n'
        f"partition.gpu.gpus = [{', '.join(kinds)}]\n"
    )
    assert "--constraint=h100" in directives(script(account, profile, entry="tf-2.18-gpu"))


def test_minutes_that_may_be_meant_as_hours_get_a_warning(account):
    assert "is 10 min" in account.envkit("job", "tf-2.4-gpu", "--time", "10:00", *TRAIN).stderr


@pytest.fixture
def run_script(made, simulated_driver):
    def run_script(*options, status=1, **variables):
        text = made.envkit("job", "tiny-1.0-gpu", *options, "--", "echo", "trained").stdout
        usual = {"LD_LIBRARY_PATH": simulated_driver, "CUDA_VISIBLE_DEVICES": None}
        # Neither envkit nor its Python is on this PATH.
        done = made.run("bash", "-c", text, status=status, PATH="/usr/bin", **usual | variables)
        assert ("trained" in done.stdout) == (status == 0)
        return done.stderr

    return run_script


def test_the_guard_names_what_is_missing(made, run_script):
    run_script(status=0)
    assert "needs 2 GPU(s) and sees 1" in run_script("--gpus", "2")
    assert "CUDA_VISIBLE_DEVICES is '5'" in run_script(CUDA_VISIBLE_DEVICES="5")
    assert "does not start" in run_script(SIMULATED_GPU_INIT_ERROR="803")
    assert "GPU 0 does not answer: cuDeviceGet returned 999" in run_script(SIMULATED_GPU_LOST="0")
    assert "up to 10.2, and 11.0 is needed" in run_script(SIMULATED_GPU_CUDA="10020")
    assert "no code for capability 3.7" in run_script(SIMULATED_GPU_ARCHITECTURE="37")
    (made.environment("tiny-1.0-gpu") / ".envkit/conda/lib/libtinyblas.so.1").unlink()
    assert "libtinyblas.so.1 does not load" in run_script()
    run_script("--gpus", "0", status=0)


def test_an_environment_from_before_job_scripts_gets_its_guard(made, run_script):
    private = made.environment("tiny-1.0-gpu") / ".envkit"
    for path in private.glob("require_gpu.*"):
        path.unlink()
    record = json.loads((private / "record.json").read_text())
    del record["modules"]
    (private / "record.json").write_text(json.dumps(record))
    with (private.parent / "activate").open("a") as own:
        own.write("echo my own line >&2\n")
    assert "my own line" in run_script(status=0)


def test_dask_gets_the_sites_request(made):
    written = made.json("dask", "--site", "jean-zay", "--time", "5h", IDRPROJ="abc")
    with open(written["path"]) as file:
        slurm = yaml.safe_load(file)["jobqueue"]["slurm"]
    assert (slurm["account"], slurm["walltime"], slurm["job-cpu"]) == ("abc@v100", "05:00:00", 10)
    assert {"--gres=gpu:1", "--qos=qos_gpu-t3"} <= set(directives(slurm["shebang"]))
    assert "require_gpu.py" in "\n".join(slurm["job-script-prologue"])


def test_dask_names_an_interface_only_if_it_exists_and_keeps_a_users_file(made):
    for interface, expected in (("lo", "lo"), ("none9", None)):
        profile = f'version = 1\nscheduler = "SGE"\njobs.interface = "{interface}"\n'
        (made.folder / "site.toml").write_text(profile)
        written = made.json("dask", "--site", made.folder / "site.toml", PATH="/nowhere")
        assert yaml.safe_load(written["settings"])["jobqueue"]["sge"].get("interface") == expected
    shutil.copy(made.folder / "site.toml", written["path"])
    assert "left alone" in made.json("dask", "--site", "argo", "--gpus", "0", status=1)["error"]
