import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tiny
from hypothesis import settings
from simulated_driver import build_simulated_driver
from support import Account, is_worked_in, need, wait_until

pytest_plugins = ["suite", "installed", "images", "schedulers", "pbs_cluster", "module_systems"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def simulated_driver(public):
    need("cc")
    return build_simulated_driver(public / "driver")


@pytest.fixture
def account(request, tmp_path, made_directory):
    directory = made_directory if "made" in request.fixturenames else tmp_path
    # Even on a machine with GPUs, these tests see only those that they simulate.
    return Account(directory, variables={"CUDA_VISIBLE_DEVICES": ""})


@pytest.fixture(scope="session")
def running_registry(public):
    need("cc")
    root = public / "registry"
    root.mkdir()
    tiny.write_registries(root)
    with tiny.Registry(root) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def registry(running_registry):
    running_registry.reset()
    yield running_registry
    running_registry.release.set()
    running_registry.reset()


@pytest.fixture(scope="session")
def lab_variables(public, running_registry):
    matrix = public / "lab/matrix.toml"
    matrix.parent.mkdir()
    probe = shutil.copy(tiny.PROBE, matrix.parent)
    matrix.write_text(tiny.MATRIX.replace(str(tiny.PROBE), probe))
    variables = {
        "ENVKIT_MATRIX": matrix,
        "PIP_INDEX_URL": f"{running_registry.address}/simple",
        "CONDA_CHANNEL_ALIAS": running_registry.address,
        "UV_NO_CONFIG": "1",
        "UV_HTTP_RETRIES": "0",
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
    }
    Account(public / "maintainer", variables=variables).envkit("lock", "tiny-gpu", "tiny-cpu")
    return variables


@pytest.fixture
def member(account, lab_variables, registry):
    """An account whose lab has the tiny framework, and whose site sets $SCRATCH."""
    account.variables |= lab_variables | {"SCRATCH": account.scratch}
    registry.requests.clear()
    return account


@pytest.fixture(scope="session")
def colleague(public, from_wheel, lab_variables):
    """Makes accounts like `member`'s, for an unprivileged user."""

    def colleague(name, user="nobody"):
        user = user if os.geteuid() == 0 else None
        account = Account(public / name, from_wheel, user, dict(lab_variables))
        account.variables |= {"SCRATCH": account.scratch, "PATH": "/usr/bin:/bin", "USER": user}
        return account

    return colleague


@pytest.fixture(scope="session")
def made_directory(tmp_path_factory):
    """Where each `made` account lives in turn, because an environment holds its own path."""
    return tmp_path_factory.getbasetemp() / "made"


@pytest.fixture(scope="session")
def made_template(made_directory, lab_variables):
    account = Account(made_directory, variables=lab_variables | {"CUDA_VISIBLE_DEVICES": ""})
    account.envkit("create", "tiny-1.0-gpu", "--kind", "venv", SCRATCH=account.scratch)
    return made_directory.rename(made_directory.with_name("made-template"))


@pytest.fixture
def made(member, made_template, registry):
    """`member`, with a fresh copy of the environment tiny-1.0-gpu and of its cache."""
    subprocess.run(["cp", "-aT", made_template, member.folder], check=True)
    yield member
    # The installers of a killed envkit must not write into the next test's account.
    registry.release.set()
    wait_until(lambda: not is_worked_in(member.folder))
    subprocess.run(["chmod", "-R", "u+rwX", member.folder], check=True)
    shutil.rmtree(member.folder)
