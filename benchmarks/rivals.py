"""The other ways to the same environment, as shell commands that end with the first import."""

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
BY_HAND = {
    "tf-2.4-gpu": "micromamba create -qy -p env -c conda-forge python=3.8 pip cudatoolkit=11.0 "
    "cudnn=8.0 && env/bin/pip install -q tensorflow==2.4.4",
    "tf-2.22-gpu": f"{shlex.quote(sys.executable)} -m venv env && "
    "env/bin/pip install -q 'tensorflow[and-cuda]==2.22.0'",
}


def by_hand(entry: str) -> str:
    return f"{BY_HAND[entry]} && env/bin/python {IMPORT}"


def lock_with_pixi(lock: Lock, project: Path, variables: Mapping[str, str]) -> list[str]:
    """Untimed, as envkit's lock is given too. Returns what pixi would install beyond that lock."""
    project.mkdir(parents=True)
    # Or pixi asks a server which conda packages are also on PyPI.
    (project / "names.json").write_text(json.dumps({p.name: None for p in lock.conda}))
    workspace = {"channels": ["conda-forge"], "platforms": ["linux-64"]}
    manifest = {
        "workspace": workspace | {"conda-pypi-map": {"conda-forge": "names.json"}},
        "dependencies": {
            p.name: {"version": f"=={p.version}", "build": p.build} for p in lock.conda
        },
        "pypi-dependencies": {p.name: f"=={p.version}" for p in lock.pypi},
    }
    (project / "pixi.toml").write_bytes(as_toml(manifest))
    subprocess.run(["pixi", "lock", "--quiet"], cwd=project, env=variables, check=True)
    packages = yaml.safe_load((project / "pixi.lock").read_text())["packages"]
    names = {canonicalize_name(each["name"]) for each in packages if "pypi" in each}
    return sorted(names - {package.name for package in lock.pypi})


def with_pixi(project: Path, skipped: list[str], name: str) -> str:
    files = [str(project / each) for each in ("pixi.toml", "pixi.lock", "names.json")]
    install = shlex.join(["pixi", "install", "--frozen", *(f"--skip={each}" for each in skipped)])
    python = ".pixi/envs/default/bin/python"
    return (
        f"mkdir {name} && cd {name} && cp {shlex.join(files)} . && {install} && {python} {IMPORT}"
    )
