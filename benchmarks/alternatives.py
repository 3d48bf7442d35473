"""Build the same environment without envkit, in shell commands that end with the first import."""

import json
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import yaml
from packaging.utils import canonicalize_name

from envkit.locks.lock import Lock
from envkit.system.documents import as_toml

IMPORT = "-c 'import tensorflow'"
MANUAL_INSTALLS = {
    "tf-2.4-gpu": "micromamba create -qy -p ./env -c conda-forge python=3.8 pip cudatoolkit=11.0 "
    "cudnn=8.0 && env/bin/pip install -q tensorflow==2.4.4",
    "tf-2.22-gpu": f"{shlex.quote(sys.executable)} -m venv env && "
    "env/bin/pip install -q 'tensorflow[and-cuda]==2.22.0'",
}


def manual_command(entry_name: str) -> str:
    """Return the command that installs the framework as its documentation says."""
    return f"{MANUAL_INSTALLS[entry_name]} && env/bin/python {IMPORT}"


def lock_with_pixi(lock: Lock, project: Path, variables: Mapping[str, str]) -> None:
    """Write a pixi project with exactly the lock's packages.

    This is not timed, as envkit also starts from a lock.
    """
    project.mkdir(parents=True)
    # Without this file, pixi asks a server which conda packages are also on PyPI.
    (project / "names.json").write_text(json.dumps({package.name: None for package in lock.conda}))
    workspace = {"channels": ["conda-forge"], "platforms": ["linux-64"]}
    manifest = {
        "workspace": workspace | {"conda-pypi-map": {"conda-forge": "names.json"}},
        "dependencies": {
            package.name: {"version": f"=={package.version}", "build": package.build}
            for package in lock.conda
        },
        "pypi-dependencies": {package.name: f"=={package.version}" for package in lock.pypi},
    }
    (project / "pixi.toml").write_bytes(as_toml(manifest))
    subprocess.run(["pixi", "lock"], cwd=project, env=variables, check=True, stdout=sys.stderr)
    # pixi follows dependencies that envkit's lock leaves out, such as cuDNN's on a second cuBLAS.
    locked = yaml.safe_load((project / "pixi.lock").read_text())
    names = {package.name for package in lock.pypi}
    extra = {
        each["pypi"]
        for each in locked["packages"]
        if "pypi" in each and canonicalize_name(each["name"]) not in names
    }
    for listing in (locked["packages"], locked["environments"]["default"]["packages"]["linux-64"]):
        listing[:] = [each for each in listing if each.get("pypi") not in extra]
    (project / "pixi.lock").write_text(yaml.safe_dump(locked, sort_keys=False))


def pixi_command(project: Path, name: str) -> str:
    """Return the command that installs a copy of the pixi project in the directory `name`."""
    files = [str(project / each) for each in ("pixi.toml", "pixi.lock", "names.json")]
    install = f"pixi install --frozen && .pixi/envs/default/bin/python {IMPORT}"
    return f"mkdir {name} && cd {name} && cp {shlex.join(files)} . && {install}"
