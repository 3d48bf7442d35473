"""Real frameworks and CUDA. Tests share these builds, and leave them as they found them."""

import functools

import pytest

from envkit.activation.runner import EnvRunner
from envkit.envs.catalog import find
from envkit.inspection.cuda_libraries import load_libraries
from tests.gpu_stand_in import build_stand_in


@pytest.fixture(scope="session")
def researcher(newcomer):
    """An account that has run the main command. Later creates share its cache."""
    account = newcomer("researcher")
    account.created = account.envkit("create", "tf-2.4-gpu", "--prefix", account.scratch)
    return account


@pytest.fixture(scope="session")
def on_cuda_12(newcomer):
    """An account for the entries on CUDA 12.8, which share most of what they download."""
    return newcomer("others")


@pytest.fixture(scope="session")
def build_with_keras(on_cuda_12):
    """Makes the environment `torch` or `jax`, unless an earlier test has, and returns its path."""

    @functools.cache
    def build_with_keras(short):
        target = ("--gpu", "v100", "--driver", "535.54")
        on_cuda_12.envkit("create", f"{short}-gpu", *target, "--name", short, "--with", "keras")
        return on_cuda_12.environment(short)

    return build_with_keras


@pytest.fixture(scope="session")
def stand_in_for(public):
    """Builds the GPU stand-in for an account's environment, where that account can load it."""

    def stand_in_for(account, name):
        record, folder = find(str(account.environment(name))), public / f"stand-in-{name}"
        folder.mkdir()
        runner = EnvRunner(record.path, record.path / "activate", folder, {"HOME": str(folder)})
        return build_stand_in(folder, record.path, load_libraries(record.entry, runner))

    return stand_in_for
