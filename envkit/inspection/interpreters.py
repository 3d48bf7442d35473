"""Find a Python on this machine that an environment can be built on."""

import os
import sys
from pathlib import Path

from envkit.compat.versions import series
from envkit.envs.permissions import GroupAccess
from envkit.envs.prefix import PRIVATE
from envkit.system.probe import run_probe

PROBE_SECONDS = 20


def find_interpreter(python: str, access: GroupAccess | None = None) -> Path | None:
    """Find a complete, stand-alone Python of a version, which the group can run if one is given."""
    directories = dict.fromkeys([*os.get_exec_path(), os.path.dirname(sys.executable)])
    candidates = (
        Path(directory) / f"python{python}" for directory in directories if os.path.isabs(directory)
    )
    for candidate in candidates:
        # Leave a venv or a version manager's shim for the installation behind it.
        if os.access(candidate, os.X_OK) and (
            base := _base_of(candidate, python, dict(os.environ))
        ):
            interpreter = base / "bin" / f"python{python}"
            if access and (not interpreter.exists() or access.obstacle(interpreter)):
                continue
            # With no variables at all, so that one that needs a module loaded is passed over.
            if _stands_alone(interpreter) and _base_of(interpreter, python, {}):
                return interpreter
    return None


def _base_of(interpreter: Path, python: str, variables: dict[str, str]) -> Path | None:
    """Return the installation behind an interpreter, if it is that version and is complete."""
    try:
        report = run_probe(
            [interpreter, "-I", "-B"],
            "python_probe.py",
            {"missing": True},
            timeout=PROBE_SECONDS,
            env=variables,
        )
    except OSError:
        return None
    found = report.first("python")
    if found and series(found["version"]) == python and found["standard"] and not found["missing"]:
        return Path(found["base"])
    return None


def _stands_alone(interpreter: Path) -> bool:
    """Tell whether a Python belongs to no environment, with which it would go away."""
    base = interpreter.resolve().parent.parent
    is_envkits = PRIVATE in base.parts or (base / PRIVATE).exists()
    return not is_envkits and not (base / "conda-meta").exists()
