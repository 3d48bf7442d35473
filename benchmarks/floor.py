"""Only download and unpack an entry's locked files: python -m benchmarks.floor ENTRY FOLDER"""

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


def main(entry: str, directory: Path) -> None:
    [build] = load_matrix().candidates(entry)
    lock = stored_lock(build)
    assert lock
    workspace = Workspace(directory / "cache", directory)

    def conda() -> None:
        packages = msgspec.to_builtins(lock.conda)
        request = {"action": "install", "packages": packages, "prefix": str(directory / "conda")}
        outcome = run_conda(workspace, request | {"thorough": False}, lambda event: None)
        assert not outcome.status, outcome.output

    def wheels(*pins: str) -> None:
        options = ["--no-deps", "--python", sys.executable, f"--python-version={lock.python}"]
        outcome = run_uv(workspace, ["pip", "install", *options, "--target=wheels", *pins])
        assert not outcome.status, outcome.output

    run_in_parallel([conda, partial(wheels, *(p.pin for p in lock.pypi if not p.is_source))])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
