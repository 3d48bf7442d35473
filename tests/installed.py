"""Fixtures: envkit installed from a wheel outside the checkout, for users without root."""

import os
import shutil
import subprocess
import sys

import pytest
from support import CHECKOUT, NETWORK_VARIABLES, Account, unavailable

SYSTEM_PYTHON = "/usr/bin/python3"
IS_ROOT = os.geteuid() == 0


@pytest.fixture(scope="session")
def source(public):
    """A copy of the working tree that any user can read."""
    copy = public / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    shutil.copytree(CHECKOUT, copy, ignore=ignored)
    return copy


@pytest.fixture(scope="session")
def install(public):
    # Root's own Python may be in a home that others cannot enter.
    python = SYSTEM_PYTHON if IS_ROOT else sys.executable
    if subprocess.run([python, "-c", "import ensurepip, tomllib"]).returncode:
        unavailable(f"{python} is not a Python 3.11 with venv")

    def install(name, what):
        subprocess.run([python, "-m", "venv", public / name], check=True)
        subprocess.run([public / name / "bin/pip", "install", "--quiet", what], check=True)
        return [str(public / name / "bin/envkit")]

    return install


@pytest.fixture(scope="session")
def from_wheel(public, source, install):
    build = [
        sys.executable,
        "-m",
        "uv",
        "build",
        "--quiet",
        "--wheel",
        "--out-dir",
        public / "dist",
    ]
    subprocess.run([*build, source], check=True)
    return install("from-wheel", next(public.glob("dist/*.whl")))


@pytest.fixture(scope="session")
def newcomer(public, from_wheel):
    def newcomer(name, user="nobody"):
        spellings = [each for name in NETWORK_VARIABLES for each in (name, name.lower())]
        variables = {each: os.environ.get(each) for each in spellings}
        account = Account(public / name, from_wheel, user if IS_ROOT else None, variables)
        account.variables |= {"SCRATCH": account.scratch, "CUDA_VISIBLE_DEVICES": ""}
        # Users may have no compiler, and two of TensorFlow 2.4's packages come as source.
        account.variables["CC"] = "/bin/false"
        return account

    return newcomer
