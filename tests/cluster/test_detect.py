"""Clusters that envkit has no profile for."""

import tomllib

from module_systems import write_module
from schedulers import finished, with_slurm_in_ci


def test_slurm_is_drafted_with_its_partitions_storage_and_modules(slurm, user, module_system):
    tree = user.folder / "detected-modules"
    for name in ("CUDA/11.2.2", "cuDNN/8.1.1.33-CUDA-11.2.2", "Python/3.8.6", "vim/9"):
        write_module(tree, name)
    text = slurm.login(user).envkit("site", "detect", **module_system.variables(tree)).stdout
    draft = tomllib.loads(text)
    assert (draft["name"], draft["scheduler"]) == ("testbed", "slurm")
    assert draft["storage"]["scratch"] == {"path": "$SCRATCH"}
    assert draft["jobs"]["gpu_partition"] == "gpu"
    assert draft["partition"]["gpuq"] == {
        "max_time": "3:00:00",
        "gpus": [{"model": "K80", "type": "k80", "constraint": "k80"}],
    }
    assert draft["notes"] == [
        "CUDA modules: CUDA/11.2.2",
        "cuDNN modules: cuDNN/8.1.1.33-CUDA-11.2.2",
        "Python modules: Python/3.8.6",
    ]
    assert "whether $SCRATCH is purged" in text


def test_grid_engines_own_names_are_found(gridengine, user):
    draft = gridengine.login(user).json("site", "detect")
    assert draft["jobs"] == {
        "gpu_partition": "gpu",
        "gpu_request": "whole",
        "gpu_resource": "gpu",
        "gpu_type_resource": "gpu_type",
        "capability_resource": "gpu_c",
        "memory_resource": "mem_per_core",
        "parallel_environment": "smp",
    }
    assert draft["partition"]["gpu"]["gpus"] == [{"model": "Volta", "type": "volta"}]


@with_slurm_in_ci
def test_a_saved_draft_is_used_and_never_overwritten(cluster, user):
    account = cluster.login(user)
    account.envkit("site", "detect", "--save")
    assert account.json("site")["reason"].endswith("envkit/site.toml")
    job = account.json("job", "tiny", "--submit", "--", "echo", "ran")
    assert finished(cluster, job) == ["ran\n"]
    assert "left alone" in account.json("site", "detect", "--save", status=1)["error"]


def test_create_takes_its_gpus_from_the_scheduler(slurm, user):
    account = slurm.login(user)
    done = account.envkit("create", "tf-2.22-gpu", "--dry-run")
    assert "no code for K80" in done.stderr
    chosen = account.json("create", "tf-gpu", "--dry-run")["entry"]
    assert chosen == user.json("create", "tf-gpu", "--dry-run", "--gpu", "k80,v100,a100")["entry"]
