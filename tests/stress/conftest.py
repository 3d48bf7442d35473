"""Stress, with the tiny framework. --full-size takes TensorFlow instead where a test can."""

from dataclasses import dataclass

import pytest
from support import Account


@dataclass
class Subject:
    account: Account
    entry: str
    extra: str
    """A package to add."""

    def create(self, name, *more):
        return ("create", self.entry, "--kind", "venv", "--name", name, *more)

    def is_whole(self, name):
        found = self.account.json("repair", name, "--dry-run")
        return (found["missing"], found["altered"]) == ([], [])


@pytest.fixture
def subject(request, tmp_path):
    if not request.config.getoption("full_size"):
        return Subject(request.getfixturevalue("member"), "tiny-1.0-gpu", "addon")
    account = request.getfixturevalue("newcomer")(f"stress-{tmp_path.name}", None)
    request.addfinalizer(lambda: account.run("rm", "-rf", account.scratch))
    return Subject(account, "tf-2.4-gpu", "tqdm")
