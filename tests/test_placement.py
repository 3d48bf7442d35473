"""A job gets the GPU that was asked for, and what the scheduler says outranks the profile."""

import shlex

import pytest
from test_job_scripts import directives, script

from envkit.sites.module_names import cuda_candidates
from envkit.sites.schedulers.slurm_accounting import state_of

SHERLOCK = """\
gpu|up|2-00:00:00|gpu:4|GPU_SKU:TITAN_Xp,GPU_CC:6.1
gpu|up|2-00:00:00|gpu:4|GPU_SKU:H100_SXM5,GPU_CC:9.0,GPU_MEM:80GB
gpu|up|2-00:00:00|gpu:8|GPU_SKU:H200_SXM5,GPU_CC:9.0,GPU_MEM:141GB
owners|up|12:00:00|gpu:4|GPU_SKU:P40,GPU_CC:6.1
"""
QCONF = "h_vmem h_vmem MEMORY <= YES {} 0 0\nmem_free mf MEMORY <= YES {} 0 0\n"


def answering(account, **outputs):
    """Give an account scheduler commands that print these texts, whatever they are asked."""
    for name, text in outputs.items():
        (account.folder / name).write_text(f"#!/bin/sh\nprintf %s {shlex.quote(text)}\n")
        (account.folder / name).chmod(0o755)
    account.variables["PATH"] = f"{account.folder}:/usr/bin:/bin"


def asked(account, site, *options, **keywords):
    return directives(script(account, site, *options, entry="torch-2.7-gpu", **keywords))


def refusal(account, site, *options):
    job = ("job", "torch-2.7-gpu", "--site", site, *options, "--", "true")
    error = account.json(*job, status=2)
    return f"{error['error']} {error['hint']}"


@pytest.mark.parametrize(
    ("site", "gpu_type", "directive"),
    [
        ("hopper", "A100.40gb", "--gres=gpu:A100.40gb:1"),
        ("hopper", "a100-40gb", "--gres=gpu:A100.40gb:1"),
        ("hopper", "NVIDIA A100-SXM4-80GB", "--gres=gpu:A100.80gb:1"),
        ("bu-scc", "a100 80gb", "-l gpu_type=A100-80G"),
        ("jean-zay", "Tesla V100-SXM2-32GB", "--constraint=v100-32g"),
    ],
)
def test_a_size_of_memory_is_kept(account, site, gpu_type, directive):
    assert directive in asked(account, site, "--gpu-type", gpu_type)


@pytest.mark.parametrize(
    ("site", "gpu_type"),
    [("sherlock", "h200"), ("sherlock", "p40"), ("hopper", "7g.80gb"), ("bu-scc", "v100-32gb")],
)
def test_no_other_card_is_taken(account, site, gpu_type):
    assert "has no GPU of type" in refusal(account, site, "--gpu-type", gpu_type)


def test_a_card_that_cannot_be_asked_for_alone_is_refused(account):
    assert "for a100 alone" in refusal(account, "metacentrum", "--gpu-type", "a100")


def test_the_scheduler_adds_gpus_and_corrects_features_and_limits(account):
    answering(account, sinfo=SHERLOCK.replace("2-00:00:00", "1-00:00:00"))
    assert "--partition=owners" in asked(account, "sherlock", "--gpu-type", "p40")
    for model, feature in (("h200", "H200_SXM5"), ("h100", "H100_SXM5")):
        assert f"--constraint=GPU_SKU:{feature}" in asked(account, "sherlock", "--gpu-type", model)
    assert "allows 1 d in gpu" in refusal(account, "sherlock", "--time", "2d")
    answering(account, sinfo=SHERLOCK.replace("2-00:00:00", "7-00:00:00"))
    assert "--time=120:00:00" in asked(account, "sherlock", "--time", "5d")
    origins = account.json("site", "show", "sherlock")["origins"]
    assert origins["partition.gpu.max_time"] == "the scheduler"
    assert origins["jobs.gpu_request"] == "the shipped profile sherlock"


def test_a_partition_that_the_scheduler_has_dropped_is_not_used(account):
    answering(account, sinfo="h100|up|1-00:00:00|gpu:4|hopper\n")
    for options in ((), ("--time=1h",), ("--gpu-type=h100",)):
        job = ("job", "torch-2.7-gpu", "--site=apocrita-slurm", *options, "--", "true")
        done = account.envkit(*job)
        assert "--partition=h100" in directives(done.stdout)
        assert "does not offer the profile's partition gpu," in done.stderr
    assert "--partition=gpu" in asked(account, "apocrita-slurm", "--partition=gpu")


def test_a_partition_takes_the_rules_of_the_one_that_it_is_called_after(account):
    for name in ("gpu_p2l", "gpu_p2x"):
        found = asked(account, "jean-zay", "--partition", name, "--time", "30h", IDRPROJ="abc")
        assert {"--account=abc@v100", "--qos=qos_gpu-t4", "--cpus-per-task=3"} <= set(found)
    job = ("job", "torch-2.7-gpu", "--site=hopper", "--partition=new-gpuq", "--", "true")
    done = account.envkit(*job)
    assert "--qos=gpu" in done.stdout and "the rules of gpuq are taken" in done.stderr


def test_memory_that_follows_the_cores(account):
    done = account.envkit("job", "tf-2.4-gpu", "--site=jean-zay", "--mem=99G", "--", "true")
    assert "--mem" not in done.stdout and "raise --cpus" in done.stderr


def test_the_partition_can_be_left_to_the_scheduler(account):
    rows = ["gpubackfill|up|1-00:00:00", "gpubase_bygpu_b1|up|3:00:00", "gpubase_b5|up|7-00:00:00"]
    answering(account, sinfo="".join(f"{row}|gpu:h100:4|h100\n" for row in rows))
    assert "--partition=gpubase_b5" in asked(account, "slurm")
    hint = refusal(account, "slurm", "--partition=gpubackfill", "--time=2d")
    assert "These allow it: gpubase_b5." in hint
    for options in (("slurm", "--partition=none"), ("alliance",)):
        assert not any("partition" in each for each in asked(account, *options, "--time=6d"))
    assert "--gpus=h100:1" in asked(account, "alliance")


def test_sbatchs_variables_rank_between_the_options_and_the_profile(account):
    variables = {"SBATCH_ACCOUNT": "mine", "SBATCH_TIMELIMIT": "3:00:00", "SBATCH_MAIL_USER": "a@b"}
    job = ("job", "tf-2.4-gpu", "--site=argo", "--mail=none")
    done = account.envkit(*job, "--", "true", **variables)
    assert {"--account=mine", "--time=03:00:00"} <= set(directives(done.stdout))
    assert "overrule" not in done.stderr
    variables |= {"SBATCH_GRES": "gpu:4", "SBATCH_MEM_PER_CPU": "1G", "SBATCH_EXPORT": "ALL"}
    done = account.envkit(*job, "--account=ours", "--", "true", **variables)
    assert "unset SBATCH_ACCOUNT SBATCH_GRES SBATCH_MEM_PER_CPU\n" in done.stderr


def test_one_partition_that_does_not_fit_leaves_the_others():
    assert state_of("PENDING", "PartitionTimeLimit", "a") == "stuck"
    assert state_of("PENDING", "PartitionTimeLimit", "a,b") == "waiting"
    assert state_of("PENDING", "DependencyNeverSatisfied", "a,b") == "stuck"


@pytest.mark.parametrize(
    ("consumed", "directive"),
    [
        (("YES", "NO"), "-l h_vmem=4G"),
        (("JOB", "NO"), "-l h_vmem=32G"),
        (("NO", "YES"), "-l mem_free=4G"),
    ],
)
def test_grid_engines_ways_of_counting_memory(account, consumed, directive):
    answering(account, qconf=QCONF.format(*consumed) + "gpu gpu INT <= YES JOB 0 0\n", qhost="")
    assert directive in asked(account, "gridengine", "--cpus=8", "--mem=32G")


def test_where_a_slot_is_a_gpu(account):
    answering(account, qconf=QCONF.format("NO", "YES") + "gpu.q\n4gpu.q\nsmp\n")
    for site in ("gridengine", "wynton"):
        assert not any("-pe" in each or "gpu=" in each for each in asked(account, site))
        found = asked(account, site, "--gpus=2", "--mem=8G")
        assert {"-q gpu.q", "-pe smp 2", "-l mem_free=4G"} <= set(found)
    assert "-l compute_cap=50" in asked(account, "wynton", PATH="/nowhere")


def test_a_site_that_changed_its_scheduler_keeps_its_name(account):
    assert "-cwd" in asked(account, "apocrita")
    answering(account, sinfo="gpushort|up|1:00:00|gpu:4|ampere\n")
    assert "--partition=gpushort" in asked(account, "apocrita")


def test_crays_names_for_cuda():
    names = ["cudatoolkit/22.7_11.7", "cudatoolkit/23.9_12.2", "cudatoolkit-standalone/12.4.0"]
    assert cuda_candidates(names, "12.1") == names[1:]
