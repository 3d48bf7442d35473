"""Only download and unpack an entry's locked files: python -m benchmarks.floor ENTRY DIRECTORY"""

import sys
from functools import partial
from pathlib import Path

import msgspec

from envkit.compat.matrix import load_matrix
from envkit.locks.lock import stored_lock
from envkit.registries.conda import run_conda
from envkit.registries.uv import run_uv
from envkit.registries.workspace import Workspace
from envkit.system.process import run_in_parallel


def main(entry_name: str, directory: Path) -> None:
    """Install the conda packages and the wheels side by side, with no further step."""
    [entry] = load_matrix().candidates(entry_name)
    lock = stored_lock(entry)
    assert lock
    workspace = Workspace(directory / "cache", directory)

    def install_conda() -> None:
        packages = msgspec.to_builtins(lock.conda)
        request = {"action": "install", "packages": packages, "prefix": str(directory / "conda")}
        outcome = run_conda(workspace, request | {"thorough": False}, lambda event: None)
        assert not outcome.status, outcome.output

    def install_wheels(*pins: str) -> None:
        options = ["--no-deps", "--python", sys.executable, f"--python-version={lock.python}"]
        outcome = run_uv(workspace, ["pip", "install", *options, "--target=wheels", *pins])
        assert not outcome.status, outcome.output

    pins = [package.pin for package in lock.pypi if not package.is_source]
    run_in_parallel([install_conda, partial(install_wheels, *pins)])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
