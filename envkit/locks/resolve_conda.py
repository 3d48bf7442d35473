"""Solve the conda half of a lock: Python, and CUDA where conda-forge supplies it."""

import msgspec

from envkit.compat.entry import Entry
from envkit.compat.versions import is_older
from envkit.locks.lock import CondaPackage
from envkit.registries.conda import run_conda
from envkit.registries.workspace import Workspace, failure
from envkit.system.probe import Event


def resolve_conda(entry: Entry, python: str, workspace: Workspace) -> tuple[CondaPackage, ...]:
    """Solve Python and the entry's CUDA stack, and mark which of the two needs each package."""

    def solve(*specs: str) -> dict[str, Event]:
        solved: list[Event] = []
        request = {"action": "solve", "specs": specs, "glibc": entry.glibc}
        outcome = run_conda(workspace, request, solved.append)
        if outcome.status:
            message = f"Cannot solve the conda packages of {entry.name} for Python {python}."
            raise failure(message, outcome, "Try another --python, or check the entry's stack.")
        return {package["name"]: package for package in solved}

    # The build string keeps out PyPy, GraalPy and the free-threaded and debug builds.
    cpython = "*_cpython" if is_older(python, "3.13") else f"*_cp{python.replace('.', '')}"
    together, alone = (entry.stack.conda, entry.stack.conda_alone) if entry.stack else ((), ())
    packages = solve(f"python {python}.* {cpython}", *together)
    for spec in alone:
        name = spec.split()[0]
        packages[name] = solve(spec)[name] | {"depends": []}
    for_python = _with_dependencies("python", packages)
    return tuple(
        msgspec.convert(
            package | {"role": "python" if name in for_python else "cuda"}, CondaPackage
        )
        for name, package in sorted(packages.items())
    )


def _with_dependencies(root: str, packages: dict[str, Event]) -> set[str]:
    reached: set[str] = set()
    pending = [root]
    while pending:
        name = pending.pop()
        if name in packages and name not in reached:
            reached.add(name)
            pending += [spec.split()[0] for spec in packages[name]["depends"]]
    return reached
