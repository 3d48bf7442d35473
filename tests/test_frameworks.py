"""PyTorch and JAX, as far as the tables go. tests/real has the trainings."""

from dataclasses import replace

import pytest
from test_activation import SNAPSHOT, every_shell, snapshots
from test_explain import explained

from envkit.envs.activation import Activation
from envkit.envs.shells import SHELLS


@pytest.mark.parametrize(
    ("family", "gpu", "driver", "entry"),
    [
        ("torch-gpu", "v100", "535.54", "torch-2.10-gpu"),
        ("torch-gpu", "v100", "580.95", "torch-2.10-gpu"),
        ("torch-gpu", "p100", "535.54", "torch-2.7-gpu"),
        ("torch-gpu", "k80", "470.57", "torch-2.0-gpu"),
        ("torch-gpu", "a100", "470.57", "torch-2.0-gpu"),
        ("PyTorch-GPU", "h100", "580.95", "torch-2.16-gpu"),
        ("jax-gpu", "p100", "535.54", "jax-0.12-gpu"),
    ],
)
def test_the_newest_that_runs_is_picked(account, family, gpu, driver, entry):
    plan = account.json("create", family, "--gpu", gpu, "--driver", driver, "--dry-run")
    assert plan["entry"] == entry


def test_what_cannot_run_is_refused(account):
    told = account.json("create", "torch-2.10-gpu", "--gpu", "p100", "--dry-run", status=1)
    assert ("no code for" in told["detail"], "torch-2.7-gpu" in told["hint"]) == (True, True)
    assert "wheels" in account.json("create", "jax-gpu", "--cuda=modules", status=2)["error"]


@pytest.mark.parametrize(
    ("text", "entry", "packages", "note"),
    [
        ("torch==2.7.0+cu126\nnvidia-nccl-cu12==2.1\ntqdm", "torch-2.7-gpu", ["tqdm"], None),
        ("dependencies: [pytorch=2.0.1, pytorch-cuda=11.7]", "torch-2.0-gpu", [], None),
        ("lightning", "torch-2.16-gpu", ["lightning"], None),
        ("jax[cuda12]\njaxlib\nkeras", "jax-0.12-gpu", ["keras>=3"], None),
        ("torch==2.10.0\njax[cuda13]", "torch-2.10-gpu", ["jax[cuda13]"], "cannot share CUDA"),
        ("torch==2.7.1\ntensorflow==2.15.1", "tf-2.15-gpu", ["torch==2.7.1"], "cannot share CUDA"),
    ],
)
def test_a_projects_file_names_them(account, text, entry, packages, note):
    (account.home / "needs").write_text(text)
    plan = account.json("create", "--file", "needs", "--dry-run")
    assert (plan["entry"], plan["packages"]) == (entry, packages)
    assert [note in each for each in plan["notes"]] == [True] * bool(note)


@every_shell
def test_a_cache_is_moved_unless_the_user_has_moved_it(account, shell):
    activation = Activation("x", {}, {}, {}, (), str(account.scratch))
    activation = replace(activation, defaults={"HF_HOME": "/ours", "TORCH_HOME": "/o urs"})
    lines = (SNAPSHOT, SHELLS[shell].enter(activation), SNAPSHOT, SHELLS[shell].template("undo"))
    before, inside, after = snapshots(account, shell, *lines, SNAPSHOT, HF_HOME="/mine")
    assert (inside["HF_HOME"], inside["TORCH_HOME"], after) == ("/mine", "/o urs", before)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "Tesla V100 with CUDA capability sm_70 is not compatible with the current PyTorch "
            "installation.",
            "gpu-older-than-build",
        ),
        (
            "NVIDIA H100 with CUDA capability sm_90 is not compatible with the current PyTorch "
            "installation.",
            "gpu-newer-than-build",
        ),
        ("CUDA initialization: The NVIDIA driver on your system is too old", "driver-too-old"),
        ("OSError: libcudnn.so.9: cannot open shared object file", "cuda-library-missing"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate", "gpu-out-of-memory"),
        ("DataLoader worker (pid 7) is killed by signal: Killed.", "host-out-of-memory"),
        ("but a CUDA-enabled jaxlib is not installed. Falling back to cpu.", "cpu-only-build"),
        ("RuntimeError: Outdated cuDNN installation found.", "cudnn-older-than-compiled"),
    ],
)
def test_their_logs_are_explained(line, cause):
    assert explained(line).causes[0].id == cause
