"""Grid Engine's lists of a job's GPUs. tests/cluster has them in real jobs."""

import shlex
import sys

import pytest
import yaml
from support import faults

from envkit.system.probe import PROBES

NAME = "tiny-1.0-gpu"
UUID = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
VISIBLE = "CUDA_VISIBLE_DEVICES"
SHOW = ("--", "sh", "-c", 'echo "${CUDA_VISIBLE_DEVICES-unset} ${CUDA_DEVICE_ORDER-unset}"')


@pytest.fixture
def node(simulated_driver):
    """The variables of a job on a node that hides none of its four GPUs."""
    return {
        "JOB_ID": "1",
        "LD_LIBRARY_PATH": simulated_driver,
        "SIMULATED_GPU_COUNT": 4,
        VISIBLE: None,
    }


@pytest.fixture(scope="module")
def tenant(colleague):
    account = colleague("tenant")
    account.envkit("create", NAME, "--kind", "venv")
    return account


def exported(lines):
    return dict(shlex.split(line)[1].split("=") for line in lines.splitlines())


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SGE_GPU": "2"}, "2"),
        ({"SGE_GPU": "2,0,3"}, "2,0,3"),
        ({"SGE_HGR_gpu": "1 3"}, "1,3"),
        ({"SGE_HGR_GPU": "gpu0 gpu1"}, "0,1"),
        ({"SGE_HGR_gpu_card": "3", "SGE_HGR_TASK_gpu_card": "3"}, "3"),
        ({"SGE_HGR_ngpus": "/dev/nvidia2"}, "2"),
        ({"SGE_HGR_cuda": UUID}, UUID),
        ({"SGE_HGR_gpu": "1 1 1 1"}, "1"),
        ({"SGE_HGR_tesla": "cuda2"}, "2"),
        ({"SGE_HGR_h100": "2", "ENVKIT_GPU_RESOURCE": "h100"}, "2"),
        ({"SGE_GPU": "undefined", "SGE_HGR_gpu": "1"}, "1"),
        ({"SGE_GPU": "1", "SIMULATED_GPU_INIT_ERROR": 999}, "1"),
        # No GPU.
        ({"SGE_GPU": "undefined"}, ""),
        ({"SGE_GPU": "undefined", VISIBLE: "0"}, ""),
        # Nothing is listed, or not GPUs, or not in a known form.
        ({}, None),
        ({"SGE_HGR_port": "2", "SGE_HGR_gpu_mem": "2", "SGE_HGR_m_mem_free": "4.000G"}, None),
        ({"SGE_HGR_gpus": "0.250000"}, None),
        ({"SGE_HGR_gpu": "$(id) left"}, None),
        # A cgroup hides the others.
        ({"SGE_HGR_gpu": "2 3", "SIMULATED_GPU_COUNT": 2}, None),
        ({"SGE_GPU": "3", VISIBLE: "0", "SIMULATED_GPU_COUNT": 1}, None),
        ({"SGE_HGR_gpu": "2", "SIMULATED_GPU_COUNT": 2}, None),
        # The prologue, or the user, has already chosen among the job's own.
        ({"SGE_GPU": "1,2", VISIBLE: "2"}, None),
        ({"SGE_GPU": "1", VISIBLE: ""}, None),
        ({"SGE_GPU": "1", VISIBLE: UUID}, None),
        ({"SGE_HGR_gpu": "GPU1 GPU2", VISIBLE: "0,1"}, None),
        ({"SGE_HGR_gpu": "2", VISIBLE: "0,3"}, None),
        # A start-up file has chosen another job's.
        ({"SGE_GPU": "2", VISIBLE: "0"}, "2"),
        ({"SGE_HGR_gpu": "gpu2", VISIBLE: "0,1,2,3"}, "2"),
    ],
    ids=str,
)
def test_what_a_job_may_see(account, node, variables, expected):
    done = account.run(sys.executable, "-S", PROBES / "gpu_grant.py", **node | variables)
    assert exported(done.stdout).get(VISIBLE) == expected


def test_a_device_file_is_found_by_its_place_on_the_bus(account, node):
    account.command = [sys.executable, "-S", PROBES / "gpu_grant.py"]
    board = account.after_mounting(
        "mount -t tmpfs none /proc/driver; minor=3\n"
        "for bus in 07 0f 87 c1; do\n"
        "    folder=/proc/driver/nvidia/gpus/0000:$bus:00.0; mkdir -p $folder\n"
        '    printf "Device Minor: \\t $minor\\n" >$folder/information; minor=$((minor - 1))\n'
        "done"
    )
    done = board.run(*board.command, SGE_HGR_gpu="/dev/nvidia2", **node)
    assert exported(done.stdout) == {VISIBLE: "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def job(account, *options):
    return account.envkit("job", NAME, "--site", "apocrita", *options, *SHOW).stdout


def test_a_job_script_keeps_its_command_to_the_grant(tenant, node):
    script = job(tenant)
    done = tenant.run("bash", "-c", script, SGE_GPU="2", PYTHONSAFEPATH="1", **node)
    assert (done.stdout, done.stderr) == ("2 PCI_BUS_ID\n", "")
    assert tenant.run("bash", "-c", script, **node).stdout == "unset unset\n"
    done = tenant.run("bash", "-c", script, status=1, SGE_GPU="undefined", **node)
    assert "the scheduler gave it no GPU (SGE_GPU=undefined)" in done.stderr
    done = tenant.run("bash", "-c", script, SGE_HGR_gpu="left", **node)
    assert "given SGE_HGR_gpu=left, and can see other GPUs" in done.stderr


def test_a_job_needs_as_many_gpus_of_its_own_as_it_asked_for(tenant, node):
    done = tenant.run("bash", "-c", job(tenant, "--gpus", "2"), status=1, SGE_GPU="2", **node)
    assert "needs 2 GPU(s) and sees 1" in done.stderr
    done = tenant.run("bash", "-c", job(tenant, "--gpus", "0"), SGE_GPU="undefined", **node)
    assert done.stdout == " unset\n"


def test_a_dask_worker_is_kept_to_a_resource_that_the_profile_names(tenant, node):
    profile = tenant.folder / "site.toml"
    profile.write_text('version = 1\nscheduler = "SGE"\njobs.gpu_resource = "h100"\n')
    written = tenant.json("dask", NAME, "--site", profile, "--dry-run", PATH="/nowhere")
    lines = yaml.safe_load(written["settings"])["jobqueue"]["sge"]["job-script-prologue"]
    done = tenant.run("bash", "-c", "\n".join([*lines, SHOW[-1]]), SGE_HGR_h100="1", **node)
    assert done.stdout == "1 PCI_BUS_ID\n"


def test_run_keeps_its_command_to_the_grant(tenant, node):
    assert tenant.envkit("run", NAME, *SHOW, SGE_GPU="3,1", **node).stdout == "3,1 PCI_BUS_ID\n"


def test_the_doctor_sees_only_the_jobs_own_gpus(tenant, node):
    report = tenant.json("doctor", "--quick", SGE_HGR_gpu_card="1 3", **node)
    assert len(report["node"]["gpus"]) == 2
    findings = tenant.findings("--quick", SGE_HGR_gpu="left", **node)
    assert faults(findings) == {"grant": "warn"}


def test_the_doctor_takes_undefined_for_no_gpu(tenant, node):
    findings = tenant.findings("--quick", SGE_GPU="undefined", **node)
    assert faults(findings) == {"gpu": "warn"}
    assert findings["gpu"]["summary"] == "The job was given no GPU"
    tenant.envkit("create", "tiny-1.0-cpu", "--kind", "venv")
    assert faults(tenant.findings("tiny-1.0-cpu", "--quick", SGE_GPU="undefined", **node)) == {}
    tenant.envkit("remove", "tiny-1.0-cpu", "--yes")


@pytest.mark.parametrize("mode", [0o755, 0o555], ids=["writable", "read-only"])
def test_an_earlier_releases_guard_is_not_relied_on(tenant, node, mode):
    private = tenant.environment(NAME) / ".envkit"
    (private / "gpu_grant.py").unlink()
    (private / "require_gpu.py").write_text("")
    private.chmod(mode)
    script = job(tenant)
    private.chmod(0o755)
    assert tenant.run("bash", "-c", script, SGE_GPU="2", **node).stdout == "2 PCI_BUS_ID\n"
    tenant.run("bash", "-c", script, status=1, SGE_GPU="undefined", **node)
    # Leaves the environment whole for the other tests.
    assert "$ENVKIT_ACTIVE/.envkit/require_gpu.py" in job(tenant)
