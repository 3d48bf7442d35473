"""Real TensorFlow and CUDA."""

import pytest


@pytest.fixture(scope="session")
def researcher(newcomer):
    """An account that has run the main command. Later creates share its cache."""
    account = newcomer("researcher")
    account.created = account.envkit("create", "tf-2.4-gpu", "--prefix", account.scratch)
    return account
