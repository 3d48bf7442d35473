"""Arm, as far as plans and refusals. tests/real/test_arm.py builds and runs for it."""

import pytest
from support import in_full_run, need
from test_job_scripts import directives

from envkit.compat.matrix import load_matrix
from envkit.compat.platforms import ARM, parse_platform
from envkit.locks.lock import current_lock, lock_path

ARM_ENTRIES = load_matrix(platform=ARM).entries


@pytest.mark.parametrize("entry", ARM_ENTRIES, ids=lambda entry: entry.name)
def test_each_entry_has_a_lock_of_arms_files(entry):
    lock = current_lock(entry)
    assert (lock.version, lock.platform) == (5, ARM)
    assert {each.subdir for each in lock.conda} == {ARM, "noarch"}
    files = [each.files[0].name for each in lock.pypi]
    assert any("aarch64" in name for name in files)
    assert all("aarch64" in name or name.endswith("-any.whl") for name in files)
    assert not (entry.is_gpu and entry.framework.short == "tf")


@pytest.mark.parametrize("typed", ["linux-aarch64", "ARM64", "linux/arm64", " aarch64"])
def test_spellings(typed):
    assert parse_platform(typed) == ARM


def test_the_platform_follows_the_gpus_or_the_site(account):
    for options in (["--gpu=gh200"], ["--site=olivia"], ["--platform=linux-aarch64"]):
        done = account.envkit("create", "torch-gpu", "--dry-run", *options)
        assert "Platform: linux-aarch64" in done.stderr
    assert "Platform" not in account.envkit("create", "torch-gpu", "--dry-run").stderr
    assert account.json("matrix", "check", "torch-2.16-gpu", "--gpu=gh200")["verdict"] == "works"
    # Its Arm wheel has no code for the T4, which the other has.
    on_arm = ("matrix", "check", "torch-2.16-gpu", "--gpu=t4", "--platform=arm64")
    assert account.json(*on_arm, status=1)["verdict"] == "fails"


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("tf-gpu", "compiled without CUDA"),
        ("tf-2.20.0-gpu", "compiled without CUDA"),
        ("torch-2.10-gpu", "from torch-2.11-gpu to"),
        ("torch-2.5.0-gpu", "from torch-2.11-gpu to"),
    ],
)
def test_what_has_no_cuda_on_arm_is_refused(account, entry, reason):
    error = account.json("create", entry, "--platform=linux-aarch64", "--dry-run", status=1)
    assert reason in f"{error['error']} {error['hint']}"


def test_what_needs_the_node_itself_is_refused_before_any_download(account):
    create = ("create", "jax-gpu", "--platform=arm", "--kind=conda", "--dry-run")
    assert "with --kind conda" in account.json(*create, status=1)["error"]


def test_a_lock_is_for_one_platform(account):
    lock = lock_path(ARM_ENTRIES[-1])
    assert "Add --platform" in account.json("create", "--file", lock, "--dry-run", status=2)["hint"]
    assert account.json("create", "--file", lock, "--dry-run", "--platform=arm")["kind"] == "venv"


def test_a_job_goes_to_the_nodes_that_have_its_processor(made):
    (made.folder / "mixed.toml").write_text(
        'version = 1\nscheduler = "slurm"\njobs.gpu_partition = "arm"\n'
        'partition.arm.gpus = [{ model = "GH200" }]\npartition.old.gpus = [{ model = "V100" }]\n'
    )
    job = ("job", "tiny-1.0-gpu", "--site", made.folder / "mixed.toml")
    assert "It runs on --gpu-type V100" in made.json(*job, "--", "true", status=1)["hint"]
    assert "--partition=old" in directives(
        made.envkit(*job, "--gpu-type=v100", "--", "true").stdout
    )


@pytest.mark.parametrize("shell", ["bash", "tcsh", "fish", *in_full_run("dash", "zsh")])
def test_the_other_processor_gets_one_line(made, shell):
    (made.folder / "uname").write_text("#!/bin/sh\necho aarch64\n")
    (made.folder / "uname").chmod(0o755)
    suffix = {"tcsh": ".csh", "fish": ".fish"}.get(shell, "")
    line = f"{'source' if suffix else '.'} {made.environment('tiny-1.0-gpu')}/activate{suffix}"
    done = made.run(need(shell), "-c", line, status=1, PATH=f"{made.folder}:/usr/bin:/bin")
    assert done.stderr == "envkit: tiny-1.0-gpu is for x86_64, and this machine is aarch64.\n"
