"""One installation for all users, set up as docs/administrators.md says."""

import os
import re
import subprocess
import tarfile
from dataclasses import replace

import pytest
from module_systems import with_lmod_in_ci, write_module
from schedulers import finished
from support import UV, faults, wait_until

PROFILE = """\
version = 1
extends = "slurm"
name = "centre"
title = "The Centre"
prefix = ["scratch"]
kind = "venv"
support = "help@example.org"
published = ["{root}/environments"]

[mirrors]
pypi = "{index}"
conda = "{channels}"

[storage.scratch]
path = "{root}/scratch"
shared = true

[jobs]
account = "general"
gpu_partition = "gpu"
"""
ENTRY = "tiny-1.0-gpu"


@pytest.fixture(scope="module")
def centre(public, wheel, public_python, colleague, lab_variables):
    """The administrator's account. Only root can write to the installation."""
    root = public / "centre"
    subprocess.run([*UV, "venv", "--python", public_python, root / "envkit"], check=True)
    options = ["--python", root / "envkit", "--compile-bytecode", "--link-mode=copy"]
    subprocess.run([*UV, "pip", "install", *options, wheel], check=True)
    for name in ("bin", "environments", "scratch", "envkit/etc/envkit"):
        (root / name).mkdir(parents=True)
    (root / "scratch").chmod(0o1777)
    (root / "bin/envkit").symlink_to(root / "envkit/bin/envkit")
    mirrors = {
        "index": lab_variables["PIP_INDEX_URL"],
        "channels": lab_variables["CONDA_CHANNEL_ALIAS"],
    }
    (root / "envkit/etc/envkit/site.toml").write_text(PROFILE.format(root=root, **mirrors))
    matrix = f"setenv ENVKIT_MATRIX {lab_variables['ENVKIT_MATRIX']}"
    write_module(root / "modules", "envkit/1", f"prepend-path PATH {root}/bin", matrix)
    administrator = account_at(root, colleague, "administrator", None)
    administrator.envkit(
        "create",
        ENTRY,
        "--name=common",
        "--kind=venv",
        "--shared",
        "--prefix",
        root / "environments",
    )
    administrator.envkit("modulefile", "common", "--output", root / "modules")
    return root


def account_at(root, colleague, name, user="nobody"):
    """An account that has no setting of its own, but for the tiny framework's matrix."""
    account = replace(colleague(name, user), command=[str(root / "bin/envkit")])
    unset = ("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS", "SCRATCH", "ENVKIT_SITE")
    account.variables = account.variables | dict.fromkeys(unset) | {"USER": name}
    return account


@pytest.fixture
def newcomer(centre, colleague, registry):
    account = account_at(centre, colleague, f"user{os.urandom(3).hex()}")
    assert not os.listdir(account.home)
    return account


def in_login_shell(account, module_system, centre, lines, status=0):
    variables = module_system.variables(centre / "modules") | {"ENVKIT_MATRIX": None}
    script = f"set -e\n{module_system.function}module load envkit\n{lines}"
    return account.run("bash", "-c", script, status=status, **variables)


@with_lmod_in_ci
def test_from_module_load_to_a_finished_job(centre, newcomer, slurm, module_system):
    # The test cluster's login node has no network.
    in_login_shell(newcomer, module_system, centre, f"envkit create {ENTRY}")
    line = f"envkit job {ENTRY} --submit -- python -c 'import tiny; print(tiny.__file__)'"
    job = in_login_shell(slurm.login(newcomer), module_system, centre, line).stdout.strip()
    [log] = finished(slurm, {"id": job, "log": newcomer.home / f"*-{job}.out"})
    assert log.startswith(f"{centre}/scratch/{newcomer.variables['USER']}/envkit/builds/")
    assert (slurm.field(job, "JobState"), slurm.field(job, "Account")) == ("COMPLETED", "general")


def test_a_users_settings_go_on_top_and_each_origin_is_shown(centre, newcomer):
    system, own = centre / "envkit/etc/envkit/site.toml", newcomer.home / ".config/envkit/site.toml"
    own.parent.mkdir(parents=True)
    for start, named in (
        ("", None),
        ("", system),
        (f'extends = "{system}"', system),
        ('extends = "slurm"', None),
    ):
        own.write_text(f'version = 1\n{start}\njobs.account = "mylab"\n')
        site = newcomer.json("site", ENVKIT_SITE=named)
        assert (site["name"], site["jobs"]["account"]) == ("centre", "mylab")
        assert (site["origins"]["jobs.account"], site["origins"]["support"]) == (
            str(own),
            str(system),
        )
    assert newcomer.json("site", "list")[-1]["name"] == "centre"
    assert newcomer.json("site", ENVKIT_SITE="argo")["name"] == "argo"
    planned = newcomer.envkit(
        "create", ENTRY, "--dry-run", PIP_INDEX_URL="https://u:secret@own.example/simple"
    ).stdout
    assert re.search(r"From +https://\S*own.example/simple and http://127", planned)
    assert "secret" not in planned


@with_lmod_in_ci
def test_a_published_environment_is_used_by_name_and_as_a_module(centre, newcomer, module_system):
    assert [(each["name"], each["published"]) for each in newcomer.json("list")] == [
        ("common", True)
    ]
    cache = f"{centre}/scratch/{newcomer.variables['USER']}/envkit/cache/cuda"
    assert (
        newcomer.envkit("run", "common", "--", "printenv", "CUDA_CACHE_PATH").stdout == f"{cache}\n"
    )
    assert f"CUDA_CACHE_PATH={cache}" in newcomer.envkit("job", "common", "--", "true").stdout
    assert "envkit adopt" in newcomer.json("add", "common", "middle", status=1)["hint"]
    lines = """
        module help common/1.0.0; module load common; python -c 'import tiny'
        echo "$CUDA_CACHE_PATH $LOADEDMODULES"
        module unload common; echo "${CUDA_CACHE_PATH-gone}"
    """
    done = in_login_shell(newcomer, module_system, centre, lines)
    assert done.stdout.splitlines()[-2:] == [f"{cache} envkit/1:common/1.0.0", "gone"]
    assert "Help: help@example.org" in done.stderr


def test_the_sites_files_spare_a_download(centre, colleague, newcomer, registry):
    administrator, files = account_at(centre, colleague, "administrator", None), centre / "files"
    administrator.envkit("export", "common", "--format=bundle", "-o", "all.tar")
    with tarfile.open(administrator.home / "all.tar") as bundle:
        bundle.extractall(files)
    (newcomer.folder / "more.toml").write_text(f'version = 1\nmirrors.files = "{files}"\n')
    next(files.glob("pypi/helper-*")).unlink()
    registry.requests.clear()
    newcomer.envkit("create", ENTRY, "--kind=venv", ENVKIT_SITE=newcomer.folder / "more.toml")
    downloads = [each for each in registry.requests if not each.endswith("/")]
    assert downloads == ["/simple/helper/helper-1.0-py3-none-any.whl"]


def test_a_profile_that_contradicts_slurm_is_caught(centre, newcomer, slurm):
    account, file = slurm.login(newcomer), newcomer.folder / "wrong.toml"
    assert account.json("site", "check")["ok"]

    def found(text):
        file.write_text(f'version = 1\nscheduler = "slurm"\n{text}')
        findings = account.json("site", "check", file, status=1)["findings"]
        return {each["id"] for each in findings if each["status"] in ("warn", "fail")}

    assert found("""
        storage.scratch.path = "/nowhere"
        jobs = { gpu_partition = "gpuu", logs = "scrach", account = "$PROJECT" }
        partition.gone = {}
        [partition.gpuq]
        max_time = "9h"
        max_gpus = 8
        gpus = [{ model = "H100", type = "k80" }]
    """) == {
        *("storage.scratch.path", "jobs.logs", "jobs.account", "jobs.gpu_partition"),
        *(
            "partition.gone",
            "partition.gpuq.gpus",
            "partition.gpuq.max_time",
            "partition.gpuq.max_gpus",
        ),
    }
    assert found("jobs.cpus_per_gpu = 999") == {"jobs"}
    assert "this cluster has Slurm" in account.envkit("site", "check", "polaris", status=1).stdout


def test_every_node_is_checked_and_all_users_learn_the_drivers(centre, colleague, newcomer, slurm):
    administrator = slurm.login(account_at(centre, colleague, "administrator", None))
    sweep = ("doctor", "common", "--quick", "--all-nodes")
    assert "#SBATCH --nodelist=kepler1" in administrator.envkit(*sweep, "--dry-run").stdout
    assert not slurm.is_busy()
    slurm.must("scontrol", "update", "NodeName=kepler1", "State=DRAIN", "Reason=test")
    try:
        slurm.login(newcomer).envkit(
            "job", "common", "--gpu-type=a100", "--gpus=2", "--submit", "--", "sleep", "99"
        )
        wait_until(lambda: "ampere1" in slurm.must("squeue", "-h", "-o", "%N"))
        report = administrator.json(*sweep, "--site-wide", "--wait=6s", status=1)
    finally:
        slurm.must("scontrol", "update", "NodeName=kepler1", "State=RESUME")
    assert {each["gpu"]: (each["state"], each["ok"]) for each in report["jobs"]} == {
        "volta1": ("done", True),
        "bare1": ("done", False),
        "ampere1": ("not-started", False),
        "kepler1": ("down", True),
    }
    assert newcomer.json("matrix", "check", "tf-2.22-gpu", "--gpu=v100")["driver"] == "535.54.03"
    refused = slurm.login(newcomer).json(*sweep, "--site-wide", status=1)
    assert "cannot write" in refused["error"]


def test_sbatchs_variables_do_not_undo_the_request(slurm, user):
    variables = {
        "SBATCH_OUTPUT": "elsewhere.txt",
        "SBATCH_TIMELIMIT": "5",
        "SBATCH_PARTITION": "cpu",
    }
    job = slurm.login(user).json(
        "job", "tiny", "--time=9m", "--submit", "--", "echo", "ran", **variables
    )
    assert finished(slurm, job) == ["ran\n"]
    assert (slurm.field(job["id"], "TimeLimit"), slurm.field(job["id"], "Partition")) == (
        "00:09:00",
        "gpu",
    )


def test_another_users_environment_is_examined_with_their_home(colleague, user):
    administrator, path = colleague("help-desk", None), user.environment("tiny")
    assert faults(administrator.findings(path, "--quick"))["owner"] == "warn"
    findings = administrator.findings(path, "--quick", "--home", user.home)
    assert "owner" not in findings and str(user.scratch) in findings["keras"]["summary"]
