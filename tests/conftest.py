import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import tiny
from hypothesis import settings
from simulated_driver import build_simulated_driver
from support import Account, need

pytest_plugins = ["installed", "schedulers", "module_systems"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--moments", type=int, default=2, help="Interruptions of each command.")
    parser.addoption("--all-variants", action="store_true", help="Also the slow repetitions.")
    parser.addoption("--full-size", action="store_true", help="Stress with real TensorFlow.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a large environment or a scheduler stay in one process, and start first."""
    if not config.getoption("all_variants"):
        items[:] = [item for item in items if not item.get_closest_marker("variant")]
    groups = ("real", "cluster")
    for item in items:
        is_apart = "researcher" not in item.fixturenames and item.path.parent.name == "real"
        if item.path.parent.name in groups and not is_apart:
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    items.sort(key=lambda item: item.path.parent.name not in groups)


@pytest.fixture(scope="session")
def public():
    """A folder that other users can enter, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="envkit-test-")).resolve()
    folder.chmod(0o755)
    yield folder
    # Some 30 GB, which takes minutes that nobody need wait for.
    subprocess.run(["sh", "-c", 'rm -rf "$1" >/dev/null 2>&1 &', "-", folder], check=True)


@pytest.fixture(scope="session")
def simulated_driver(public):
    need("cc")
    return build_simulated_driver(public / "driver")


@pytest.fixture
def account(tmp_path):
    # Even on a machine with GPUs, these tests see only those that they simulate.
    return Account(tmp_path, variables={"CUDA_VISIBLE_DEVICES": ""})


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


@pytest.fixture
def made(member):
    """`member`, with the environment tiny-1.0-gpu."""
    member.envkit("create", "tiny-1.0-gpu", "--kind", "venv")
    return member
