"""Solve the conda half of a lock: Python, CUDA where conda-forge supplies it, and extras."""

from collections.abc import Iterable, Sequence

import msgspec

from envkit.compat.entry import Entry
from envkit.compat.packages import conda_spec
from envkit.compat.versions import is_older
from envkit.locks.lock import NO_CONDA_REQUEST, CondaPackage, CondaRequest
from envkit.locks.names import conda_name
from envkit.locks.pylock import NoSolutionError, glibc_for
from envkit.registries.conda import run_conda
from envkit.registries.condarc import CHANNEL
from envkit.registries.workspace import Workspace, failure, known_advice
from envkit.system.probe import Event


def resolve_conda(
    entry: Entry,
    python: str,
    workspace: Workspace,
    request: CondaRequest = NO_CONDA_REQUEST,
    preferred: Sequence[CondaPackage] = (),
    constraints: Sequence[str] = (),
    extras_alone: Sequence[str] = (),
) -> tuple[CondaPackage, ...]:
    """Solve Python, the entry's CUDA and a request, and mark what needs each package.

    The `preferred` packages are kept wherever they still fit. `constraints` limit the packages
    that come in, and bring in none. `extras_alone` come without their dependencies.
    """
    together, alone = (entry.stack.conda, entry.stack.conda_alone) if entry.stack else ((), ())
    framework = list(filter(None, [conda_spec(entry)]))
    named_channels = [spec.rpartition("::")[0] for spec in request.specs]
    channels = [*request.channels, CHANNEL, *named_channels]

    def solve(specs: Sequence[str], driver_cuda: str = "") -> dict[str, Event]:
        solved: list[Event] = []
        question = {
            "action": "solve",
            "specs": specs,
            "constraints": constraints,
            "glibc": glibc_for(entry, workspace) if request.specs else entry.glibc,
            "cuda": driver_cuda,
            "platform": entry.platform,
            "packages": msgspec.to_builtins(
                [each for each in preferred if (each.channel or CHANNEL) in channels]
            ),
        }
        outcome = run_conda(workspace, question, solved.append, channels=channels)
        if outcome.status == 0:
            return {package["name"]: package for package in solved}
        message = f"Cannot solve the conda packages of {entry.name} for Python {python}."
        hint = "Try another --python, or check the entry's stack."
        if request.specs:
            message = f"Cannot solve {', '.join(request.specs)} beside {entry.title}."
            hint = "Check each conda package's spelling and channel, and loosen its version."
        error = failure(message, outcome, hint)
        if known_advice(outcome):
            raise error
        raise NoSolutionError(error.message, error.hint, error.detail)

    # The build string keeps out PyPy, GraalPy and the free-threaded and debug builds.
    cpython = "*_cpython" if is_older(python, "3.13") else f"*_cp{python.replace('.', '')}"
    own = [f"python {python}.* {cpython}", *together, *framework]
    if request.channels:
        own = [f"{CHANNEL}::{spec}" for spec in own]
    # Builds for GPUs ask for a driver, which a login node lacks.
    has_driver = request.specs or framework
    packages = solve([*own, *request.specs], entry.stack.cuda if entry.stack and has_driver else "")
    for spec in (*alone, *extras_alone):
        packages.setdefault(conda_name(spec), solve([spec])[conda_name(spec)] | {"depends": []})
    roles = dict.fromkeys(packages, "cuda")
    roles |= dict.fromkeys(_with_dependencies(["python"], packages), "python")
    roles |= dict.fromkeys(_with_dependencies([*framework, *request.specs], packages), "extra")
    roles |= dict.fromkeys(map(conda_name, extras_alone), "extra")
    roles |= dict.fromkeys(map(conda_name, together), "cuda")
    return tuple(
        msgspec.convert(package | {"role": roles[name]}, CondaPackage)
        for name, package in sorted(packages.items())
    )


def _with_dependencies(specs: Iterable[str], packages: dict[str, Event]) -> set[str]:
    reached: set[str] = set()
    pending = list(specs)
    while pending:
        name = conda_name(pending.pop())
        if name in packages and name not in reached:
            reached.add(name)
            pending += packages[name]["depends"]
    return reached
