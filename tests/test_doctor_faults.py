"""Faults of the driver, the node, storage and the job. Those of packages are in tests/real."""

import os
import shutil
import sys
import time

import pytest
from simulated_driver import build_simulated_driver
from support import faults, files_under

from envkit.doctor.checks.driver import gpu_finding
from envkit.sites.node import Device

NAME = "tiny-1.0-gpu"
GRANTED = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0"}


@pytest.fixture(scope="module")
def driver(public):
    return build_simulated_driver(public / "driver-with-contexts", "-DCONTEXTS")


@pytest.fixture(scope="module")
def patient(colleague):
    account = colleague("patient")
    account.envkit("create", NAME, "--kind", "venv")
    return account


def only_fault(account, *arguments, status=1, **variables):
    findings = account.findings(*arguments, status=status, **variables)
    [name] = faults(findings)
    assert findings[name]["fix"]
    return " ".join(findings[name].values())


def with_kernel_module(account, version):
    text = f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Sat May 24 2025"
    return account.after_mounting(
        "mount -t tmpfs none /proc/driver; mkdir /proc/driver/nvidia\n"
        f"echo '{text}' >/proc/driver/nvidia/version"
    )


def test_a_healthy_gpu_job_has_no_fault(patient, driver):
    node = with_kernel_module(patient, "575.57.08")
    threads = dict.fromkeys(["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"], 1)
    assert faults(node.findings("--quick", LD_LIBRARY_PATH=driver, **GRANTED, **threads)) == {}


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"SIMULATED_GPU_DRIVER": "418.67"}, "Driver 418.67 is too old"),
        ({"SIMULATED_GPU_INIT_ERROR": 34}, "stub of libcuda"),
        ({"SIMULATED_GPU_INIT_ERROR": 803}, "different versions"),
        ({"CUDA_VISIBLE_DEVICES": "3"}, "Without it, the driver lists 1"),
        ({"SIMULATED_GPU_CONTEXT_ERROR": 46}, "one process at a time"),
        ({"SIMULATED_GPU_CONTEXT_ERROR": 2}, "holds nearly all the memory"),
        ({"SIMULATED_GPU_FREE_MIB": 90}, "90 MiB free"),
        ({"SIMULATED_GPU_FREE_MIB": 0}, "; 0 MiB free"),
        ({"SIMULATED_GPU_CONTEXT_ERROR": 214}, "returned 214 (CUDA_ERROR_ECC_UNCORRECTABLE)"),
        ({"SIMULATED_GPU_MEMORY_ERROR": 999}, "cuMemGetInfo_v2 returned 999"),
        ({"SIMULATED_GPU_INIT_ERROR": 802}, "nvidia-fabricmanager"),
    ],
)
def test_a_drivers_fault_is_the_one_failure_and_nothing_is_trained(
    patient, driver, variables, told
):
    node = {"LD_LIBRARY_PATH": driver, **GRANTED, **variables}
    quick = ["--quick"] * any("INIT" in name or "VISIBLE" in name for name in variables)
    assert told in only_fault(patient, *quick, **node)


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        (214, "reset or replace"),
        (801, "nvidia-smi -q"),
        (802, "nvidia-fabricmanager"),
        (805, "CUDA_MPS_PIPE_DIRECTORY"),
        (999, "administrators"),
        (12345, "administrators"),
    ],
)
def test_any_refusal_fails_the_gpu_with_a_fitting_fix(code, fix):
    finding = gpu_finding(1, Device("V100", 70, 2**34, refusal=code, error=f"returned {code}"))
    assert (finding.id, finding.status) == ("gpu.1", "fail")
    assert finding.evidence == f"GPU 1: V100, capability 7.0, 16 GiB; returned {code}"
    assert fix in finding.fix.text


def test_one_lost_gpu_hides_no_other(patient, driver):
    node = {"LD_LIBRARY_PATH": driver, "SIMULATED_GPU_COUNT": 2, "SIMULATED_GPU_LOST": 0}
    findings = patient.findings("--quick", status=1, **node)
    assert faults(findings) == {"gpu.0": "fail"}
    assert (findings["gpu.1"]["status"], findings["verdict"]["status"]) == ("pass", "pass")


@pytest.mark.parametrize(
    ("options", "job"),
    [
        ((), GRANTED | {"CUDA_VISIBLE_DEVICES": "0"}),
        (("--require-gpu",), {"JOB_ID": "1"}),
    ],
)
def test_a_missing_driver_in_a_gpu_job_is_the_one_failure(patient, options, job):
    node = patient.after_mounting("mount -t tmpfs none /proc/driver")
    fault = only_fault(node, "--quick", *options, **job)
    assert fault.startswith("driver fail The node has no NVIDIA driver")
    assert "CUDA_VISIBLE_DEVICES" not in fault


def test_a_listed_gpu_that_the_driver_lacks_is_not_blamed_on_the_user(patient, driver):
    node = {"LD_LIBRARY_PATH": driver, "SIMULATED_GPU_COUNT": 2, "JOB_ID": "1", "SGE_GPU": "3"}
    assert "does not list the GPU" in only_fault(patient, "--quick", **node)


def test_a_job_without_a_gpu_is_told_to_ask_for_one(patient, driver):
    job = {"SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "NoDevFiles", "LD_LIBRARY_PATH": driver}
    assert "given no GPU" in only_fault(patient, "--quick", status=0, **job)


def test_a_kernel_module_of_another_version_is_named(patient, driver):
    node = with_kernel_module(patient, "550.54.14")
    fault = only_fault(node, "--quick", LD_LIBRARY_PATH=driver, SIMULATED_GPU_INIT_ERROR=999)
    assert "The library is 575.57.08, and the kernel module 550.54.14" in fault


def test_a_container_without_the_drivers_library(patient):
    node = with_kernel_module(patient, "550.54.14")
    assert "--nv" in only_fault(node, "--quick", APPTAINER_CONTAINER="/images/tf.sif")


def test_a_processor_without_avx_is_the_root_cause(patient):
    fake = patient.folder / "cpuinfo"
    fake.write_text("processor\t: 0\nmodel name\t: Xeon X5650\nflags\t\t: fpu sse4_2\n\n")
    node = patient.after_mounting(f"mount --bind {fake} /proc/cpuinfo")
    assert "Xeon X5650" in only_fault(node)


@pytest.mark.parametrize("limit", ["size=10m", "size=1g,nr_inodes=200"])
def test_a_home_that_is_nearly_full(patient, limit):
    home = patient.home
    node = patient.after_mounting(
        f"cd {home}; mount -t tmpfs -o {limit} none {home}; cp -a ./. {home}; cd /"
    )
    assert "The home has only" in only_fault(node, "--quick", status=0)


def test_a_prefix_that_is_nearly_full(member):
    node = member.after_mounting(f"mount -t tmpfs -o size=900m none {member.scratch}")
    assert faults(node.findings())["space.prefix"] == "warn"


def test_another_users_tmp_keras_and_its_fix(patient):
    # Wherever the tests keep their files, the node's own /tmp/.keras is not touched.
    public, spare = patient.folder.parents[1], patient.folder / "tmp"
    spare.mkdir(exist_ok=True)
    script = f"mount -t tmpfs none {spare}; mkdir {spare}/.keras; mkdir -p {spare}/{public.name}\n"
    script += f"mount --bind {public} {spare}/{public.name}; mount --rbind {spare} /tmp\n"
    script += f"mount -t tmpfs -o mode=755 none {patient.scratch}/.keras"
    assert "another user owns" in only_fault(patient.after_mounting(script), "--quick")


@pytest.mark.parametrize(("age", "told"), [(25, "in 4 days"), (40, "at any time now")])
def test_a_coming_purge_and_its_fix(made, age, told):
    (made.folder / "work").mkdir()
    (made.home / "site.toml").write_text(
        'version = 1\nscheduler = "local"\nprefix = ["scratch", "work"]\n'
        f'storage.work.path = "{made.folder}/work"\n'
        'storage.scratch = { path = "$SCRATCH", purge_days = 30 }\n'
    )
    made.variables["ENVKIT_SITE"] = made.home / "site.toml"
    assert made.findings("--quick")["purge"]["summary"] == "The purge is 29 days away"
    os.utime(made.environment(NAME) / "activate", (0, time.time() - age * 86400))
    finding = made.findings("--quick")["purge"]
    assert told in finding["summary"]
    made.run("sh", "-c", finding["fix"])
    assert faults(made.findings("--quick")) == {}


def test_more_threads_than_cores_and_its_fix(patient):
    job = {"JOB_ID": "1", "NSLOTS": "1", "OMP_NUM_THREADS": "64"}
    finding = patient.findings("--quick", **job)["threads"]
    assert (finding["status"], finding["evidence"].split()[0]) == ("warn", "OMP_NUM_THREADS=64")
    job |= dict(word.split("=") for word in finding["fix"].split()[1:])
    assert patient.findings("--quick", **job)["threads"]["status"] == "pass"


def test_what_was_put_before_its_cuda_after_activation(patient):
    other = patient.folder / "cuda-12"
    other.mkdir()
    (other / "libtinycuda.so.1").write_text("")
    script = f'. {patient.environment(NAME)}/activate; LD_LIBRARY_PATH="{other}:$LD_LIBRARY_PATH"\n'
    shown = patient.run("bash", "-c", f"{script}envkit doctor --quick", status=1).stdout
    assert f"{other} comes before the environment's CUDA" in shown
    fix = shown.partition("fix: source")[2].splitlines()[0]
    patient.run("bash", "-c", f"{script}source {fix}; envkit doctor --quick")


def test_fix_shows_asks_and_then_mends(made):
    next(made.environment(NAME).glob("lib/*/site-packages/tiny/data.txt")).unlink()
    (made.home / ".keras").unlink()
    (made.home / ".keras").mkdir()
    (made.home / ".keras/keras.json").write_text("mine")
    before = files_under(made.folder)
    fixes = made.json("doctor", "--quick", "--fix", "--dry-run", status=1)["fixes"]
    assert fixes == [f"envkit repair {NAME}", "envkit keras link"]
    assert "--yes" in made.envkit("doctor", "--quick", "--fix", status=2).stderr
    assert files_under(made.folder) == before
    assert faults(made.findings("--quick", "--fix", "--yes")) == {}
    assert (made.scratch / ".keras/keras.json").read_text() == "mine"


def test_a_fix_names_the_examined_environment_and_not_another_of_its_name(made):
    elsewhere = made.folder / "elsewhere"
    made.run("mkdir", elsewhere)
    made.envkit("create", NAME, "--kind", "venv", HOME=elsewhere, SCRATCH=elsewhere)
    other = elsewhere / "envkit/envs" / NAME
    next(other.glob("lib/*/site-packages/tiny/data.txt")).unlink()
    findings = made.findings(other, "--quick", "--require-gpu", status=1)
    assert findings["files"]["fix"] == f"envkit repair {other}"
    assert findings["gpu"]["fix"] == f"envkit doctor {other} --submit"
    assert findings["verdict"]["fix"].startswith(f"envkit doctor {other} ")
    made.run("sh", "-c", findings["files"]["fix"])
    assert faults(made.findings(other, "--quick")) == {}


def test_the_report_has_the_faults_and_no_secret(made):
    shutil.rmtree(made.scratch / "envkit")
    variables = {
        "HF_TOKEN": "hf_abcdefgh",
        "PYTHONPATH": "/data/hf_abcdefgh",
        "XLA_FLAGS": "--from=https://me:hunter22@a.test/",
        "MINE": "private words",
    }
    for _ in range(2):
        made.envkit("doctor", "--report", "ticket.md", status=1, **variables)
    report = (made.home / "ticket.md").read_text()
    assert f"### fail: {NAME} is purged" in report
    assert "PYTHONPATH=/data/***" in report
    assert [each for each in ("hf_abc", "hunter22", "private words") if each in report] == []
    (made.home / "thesis.md").write_text("mine")
    assert "is not envkit's" in made.envkit("doctor", "--report", "thesis.md", status=1).stderr


@pytest.fixture
def venv(account):
    account.run(sys.executable, "-m", "venv", "--without-pip", "venv")
    return account.home / "venv"


def test_an_active_virtualenv_is_examined_and_not_changed(account, venv):
    before = files_under(account.folder)
    shown = account.envkit("doctor", status=1, VIRTUAL_ENV=venv, SCRATCH=account.scratch).stdout
    assert "has no TensorFlow" in shown
    assert shown.splitlines()[-1] == '  envkit create tf-2.22-gpu --prefix "$SCRATCH"'
    assert files_under(account.folder) == before


def test_a_virtualenv_whose_python_is_gone(account, venv):
    (venv / "bin/python").unlink()
    (venv / "bin/python").symlink_to("/retired/python3.7")
    assert "/retired/python3.7" in only_fault(account, "--python", venv)
    assert "no Python at" in account.envkit("doctor", "--python", "nonesuch", status=2).stderr
