"""The doctor's checks, short of the training, and how it reads a training's report."""

import json
import shutil

import pytest
from support import faults
from tiny import compile_library

from envkit.doctor.smoke import STEPS, read_smoke
from envkit.system.probe import Report
from envkit.system.process import Outcome

NAME = "tiny-1.0-gpu"


@pytest.fixture
def gpu_node(made, simulated_driver):
    made.variables |= {"LD_LIBRARY_PATH": simulated_driver, "CUDA_VISIBLE_DEVICES": None}
    return made


def library(account, soname):
    return account.environment(NAME) / ".envkit/conda/lib" / soname


def test_with_no_environment_it_checks_the_machine_and_suggests_one(account):
    findings = account.findings(SCRATCH=account.scratch)
    assert findings["environment"]["fix"] == 'envkit create tf-gpu --prefix "$SCRATCH"'
    assert {"driver", "gpu", "keras", "space.home"} <= set(findings)
    assert all(set(f) == {"id", "status", "summary", "evidence", "fix"} for f in findings.values())


def test_it_takes_the_active_environment_else_the_newest_and_says_which(made):
    made.envkit("create", "tiny-1.0-cpu")
    assert "tiny-1.0-cpu, your newest" in made.envkit("doctor", "--quick").stdout
    done = made.envkit("run", NAME, "--", "envkit", "doctor", "--quick")
    assert f"{NAME}, the active" in done.stdout


def test_a_healthy_login_node_has_no_fault(made):
    findings = made.findings("--quick")
    assert faults(findings) == {}
    assert findings["library.libtinycuda.so.1"]["evidence"] == str(
        library(made, "libtinycuda.so.1")
    )
    assert findings["training.gpu"]["status"] == "skip"


@pytest.mark.parametrize(
    ("variables", "status"),
    [
        ({"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0"}, 1),
        ({"SLURM_JOB_ID": "1", "SLURM_GPUS_ON_NODE": "10"}, 1),
        ({"SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "63"}, 1),
        ({"JOB_ID": "1", "SGE_HGR_gpu": "0"}, 1),
        ({"SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, 0),
        ({"SLURM_JOB_ID": "1", "SLURM_GPUS_ON_NODE": "0"}, 0),
        ({"CUDA_VISIBLE_DEVICES": "63"}, 0),
    ],
)
def test_no_gpu_is_a_failure_in_a_job_that_was_given_one(made, variables, status):
    otherwise = "warn" if "SLURM_JOB_ID" in variables else "skip"
    findings = made.findings("--quick", status=status, **variables)
    assert (findings["driver"]["status"], findings["gpu"]["status"]) == (
        ("fail", "skip") if status else ("skip", otherwise)
    )


def test_require_gpu_fails_without_one(made):
    assert faults(made.findings("--quick", "--require-gpu", status=1)) == {"gpu": "fail"}


def test_require_gpu_fails_for_a_cpu_build_even_with_a_gpu(gpu_node):
    gpu_node.envkit("create", "tiny-1.0-cpu")
    finding = gpu_node.findings("--require-gpu", status=1)["training.gpu"]
    assert (finding["status"], finding["fix"]) == ("fail", f"envkit create {NAME}")


def test_it_reports_the_driver_each_gpu_and_the_verdict(gpu_node):
    findings = gpu_node.findings("--quick", SIMULATED_GPU_COUNT=2)
    assert findings["driver"]["summary"] == "NVIDIA driver 575.57.08, for CUDA up to 12.9"
    assert findings["gpu.1"]["summary"] == "GPU 1: Simulated V100, capability 7.0, 16 GiB"
    assert findings["verdict"]["status"] == "pass"


@pytest.mark.parametrize(
    "old",
    [
        {"SIMULATED_GPU_DRIVER": "418.67"},
        {"SIMULATED_GPU_DRIVER": "", "SIMULATED_GPU_CUDA": "10010"},
        {"SIMULATED_GPU_ARCHITECTURE": "52"},
    ],
)
def test_a_failing_verdict_fails_the_doctor_and_skips_the_training(gpu_node, old):
    findings = gpu_node.findings(status=1, **old)
    assert faults(findings) == {"verdict": "fail"}
    assert findings["training.gpu.0"]["status"] == "skip"


def test_the_verdict_can_be_asked_for_another_node(made):
    assert (
        "Driver 418" in made.findings("--quick", "--driver", "418", status=1)["verdict"]["evidence"]
    )


def test_a_driver_that_does_not_start_is_the_one_failure(gpu_node):
    findings = gpu_node.findings("--quick", "--require-gpu", status=1, SIMULATED_GPU_INIT_ERROR=803)
    assert faults(findings) == {"driver": "fail"}
    assert "cuInit returned 803" in findings["driver"]["evidence"]


def test_a_missing_library_is_named_and_its_fix_works(made):
    library(made, "libtinycuda.so.1").unlink()
    findings = made.findings("--quick", status=1)
    assert faults(findings) == {"library.libtinycuda.so.1": "fail"}
    assert findings["library.libtinyblas.so.1"]["summary"].endswith("needs libtinycuda.so.1")
    assert made.json("list")[0]["state"] == "damaged"
    made.envkit("create", NAME, status=1)
    made.run("sh", "-c", findings["library.libtinycuda.so.1"]["fix"])
    assert faults(made.findings("--quick")) == {}


def test_a_library_that_crashes_its_loader_is_a_finding(made):
    path = library(made, "libtinyblas.so.1")
    path.write_bytes(path.read_bytes()[:3000])
    findings = made.findings("--quick", status=1)
    assert faults(findings) == {"library.libtinyblas.so.1": "fail"}
    assert "signal" in findings["library.libtinyblas.so.1"]["evidence"]


def test_a_library_that_links_to_the_driver_waits_for_a_node_that_has_it(made, simulated_driver):
    needing = ("-Wl,--no-as-needed", simulated_driver / "libcuda.so.1")
    library(made, "libtinyblas.so.1").unlink()
    compile_library(library(made, ""), "libtinyblas.so.1", *needing)
    for path, status in ((None, "skip"), (simulated_driver, "pass")):
        findings = made.findings("--quick", LD_LIBRARY_PATH=path)
        assert findings["library.libtinyblas.so.1"]["status"] == status


def test_a_library_from_elsewhere_is_a_warning(made):
    shutil.move(library(made, "libtinyblas.so.1"), made.folder)
    findings = made.findings("--quick", LD_LIBRARY_PATH=made.folder)
    assert faults(findings) == {"library.libtinyblas.so.1": "warn"}


def test_a_purged_environment_is_the_one_failure(made):
    shutil.rmtree(made.scratch / "envkit")
    assert faults(made.findings(status=1)) == {"environment": "fail"}


def test_a_purged_keras_folder_is_reported_once(made):
    (made.scratch / ".keras").rmdir()
    assert faults(made.findings("--quick")) == {"keras": "warn"}
    assert faults(made.findings("--quick")) == {}


def run_directory(account):
    directory = account.scratch / "envkit/cache/visits" / NAME / "0a1b2c3d"
    account.run("mkdir", "-p", directory)
    return directory


def test_a_run_that_the_last_release_submitted_is_collected(made):
    directory = run_directory(made)
    job = {"label": "gpu", "kind": None, "report": "0.json", "id": "7", "log": "7.out"}
    run = {"version": 1, "environment": NAME, "folder": str(directory), "site": "slurm"}
    run |= {"scheduler": "slurm", "errands": [job | {"refusal": "", "warnings": []}]}
    findings = [
        {"id": "driver", "status": "pass", "summary": "NVIDIA driver", "evidence": "", "fix": ""},
        {"id": "files", "status": "fail", "summary": "Damaged", "evidence": "a", "fix": "repair"},
    ]
    node = {"host": "gpu01", "gpus": [], "driver": "535.54.03", "glibc": "2.28"}
    left = {"ok": False, "findings": findings, "node": node, "fixes": [], "replacement": None}
    (directory / "visit.json").write_text(json.dumps(run))
    (directory / "0.json").write_text(json.dumps(left))
    assert made.json("doctor", "--collect", status=1)["jobs"] == [
        {"gpu": "gpu", "id": "7", "state": "done", "ok": False, "node": node, "findings": findings}
    ]
    assert not directory.exists()


def test_an_empty_file_of_a_run_is_passed_over_and_does_not_block_remove(made):
    directory = run_directory(made)
    (directory / "visit.json").touch()
    stderr = made.envkit("doctor", "--collect", status=2).stderr
    assert f"warning: Cannot read {directory}/visit.json" in stderr
    assert "No doctor's job is out" in stderr
    made.envkit("remove", NAME, "--yes")
    assert made.json("list") == []
    assert not directory.exists()


def report(device="GPU", steps=STEPS, gpus=("gpu",), outcome=None):
    where = f"/job:localhost/device:{device}:0"
    events = [{"event": "imported"}, {"event": "listed", "gpus": gpus}]
    events += [{"event": "step", "name": name, "device": where, "loss": [2, 1]} for name in steps]
    return Report(events, outcome or Outcome(0, ""))


@pytest.mark.parametrize(
    ("probed", "fault"),
    [
        (report(device="CPU"), "did not pass"),
        (report(steps=[], gpus=[]), "fall back to the CPU"),
        (report(steps=["matmul"]), "at the convolution step"),
        (report(steps=["matmul"], outcome=Outcome(-6, "")), "signal 6"),
        (report(steps=[], outcome=Outcome(-9, "", timed_out=True)), "ran out of time"),
        (Report([], Outcome(-4, "")), "AVX"),
    ],
)
def test_only_a_whole_training_on_the_gpu_counts_as_one(probed, fault):
    assert read_smoke(report(), "GPU").fault is None
    assert fault in read_smoke(probed, "GPU").fault


def test_a_build_without_xla_lacks_that_step_and_does_not_fail():
    probed = report()
    [xla] = [event for event in probed.events if event.get("name") == "xla"]
    xla["error"] = "Not found: could not find registered compiler for platform Host"
    smoke = read_smoke(probed, "GPU")
    assert (smoke.fault, smoke.lacking) == (None, ["XLA"])
