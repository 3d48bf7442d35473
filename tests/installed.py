"""Fixtures: directories that any user can enter, and envkit installed there from a wheel."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from support import CHECKOUT, NETWORK_VARIABLES, UV, Account, delete_later, unavailable

SYSTEM_PYTHON = "/usr/bin/python3"
IS_ROOT = os.geteuid() == 0
# Through this variable, xdist's workers inherit the directory of the whole run.
RUN_DIRECTORY = "TEST_RUN_DIRECTORY"


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    directory = Path(tempfile.mkdtemp(prefix="envkit-test-")).resolve()
    directory.chmod(0o755)
    os.environ[RUN_DIRECTORY] = str(directory)
    config.add_cleanup(lambda: delete_later(directory))


def made_once(name, make):
    """Return a directory that all workers share. The first to ask fills it with `make`."""
    directory = Path(os.environ[RUN_DIRECTORY], name)
    finished = directory.with_suffix(".finished")
    with FileLock(directory.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            make(directory)
            finished.touch()
    return directory


def copy_checkout(target):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    return shutil.copytree(CHECKOUT, target, ignore=ignored)


@pytest.fixture(scope="session")
def public():
    """This worker's directory, which other users can enter, unlike pytest's own."""
    directory = Path(os.environ[RUN_DIRECTORY], os.environ.get("PYTEST_XDIST_WORKER", "main"))
    directory.mkdir()
    directory.chmod(0o755)
    return directory


@pytest.fixture(scope="session")
def source():
    """A copy of the working tree that any user can read."""
    return made_once("source", copy_checkout)


@pytest.fixture(scope="session")
def wheel():
    def build(directory):
        # From a copy of its own, because setuptools writes beside the sources.
        sources = copy_checkout(directory / "sources")
        subprocess.run([*UV, "build", "--wheel", "--out-dir", directory, sources], check=True)

    return next(made_once("dist", build).glob("*.whl"))


@pytest.fixture(scope="session")
def public_python():
    # Root's own Python may be in a home that others cannot enter.
    python = SYSTEM_PYTHON if IS_ROOT else sys.executable
    if subprocess.run([python, "-c", "import ensurepip, tomllib"]).returncode:
        unavailable(f"{python} is not a Python 3.11 with venv")
    return python


@pytest.fixture(scope="session")
def from_wheel(wheel, public_python):
    """The command of an envkit that is installed outside the checkout."""

    def install(venv):
        subprocess.run([*UV, "venv", "--python", public_python, venv], check=True)
        # Unprivileged users could not write the bytecode, and would compile at every start.
        options = ["--python", venv, "--compile-bytecode", "--link-mode=copy"]
        subprocess.run([*UV, "pip", "install", *options, wheel], check=True)

    return [str(made_once("from-wheel", install) / "bin/envkit")]


@pytest.fixture(scope="session")
def newcomer(public, from_wheel):
    """Makes unprivileged accounts that reach the real registries."""

    def newcomer(name, user="nobody"):
        spellings = [each for name in NETWORK_VARIABLES for each in (name, name.lower())]
        variables = {each: os.environ.get(each) for each in spellings}
        account = Account(public / name, from_wheel, user if IS_ROOT else None, variables)
        account.variables |= {"SCRATCH": account.scratch, "CUDA_VISIBLE_DEVICES": ""}
        # Users may have no compiler, and two of TensorFlow 2.4's packages come as source.
        account.variables["CC"] = "/bin/false"
        return account

    return newcomer
