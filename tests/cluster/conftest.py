"""Real schedulers and module systems, as an unprivileged user, with the tiny framework."""

import shutil

import pytest


@pytest.fixture(scope="session")
def owner(colleague):
    account = colleague("owner")
    account.envkit("create", "tiny-1.0-gpu", "--kind", "venv", "--name", "tiny")
    return account


@pytest.fixture
def user(owner):
    """`owner`, who has seen no GPU node yet."""
    (owner.home / ".local/state/envkit/nodes.json").unlink(missing_ok=True)
    shutil.rmtree(owner.scratch / "envkit/cache/visits", ignore_errors=True)
    shutil.rmtree(owner.home / ".config", ignore_errors=True)
    return owner
