"""Start a program inside an environment, through the very script that jobs source."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from envkit.activation.entrance import Entering
from envkit.compat.platforms import host_platform
from envkit.envs.catalog import reference_to
from envkit.envs.image import ENTER, IMAGE
from envkit.envs.record import EnvRecord
from envkit.envs.state import state_of
from envkit.errors import EnvkitError
from envkit.system import process
from envkit.system.caps import FEW_HEAPS
from envkit.system.probe import Report, run_probe

UNPACK_SECONDS = 1800
LOST_BASE = "the shared environment under it is gone, or has another Python or framework now"


def activated_command(script: Path, command: Sequence[str | Path]) -> list[str]:
    """Wrap a command so that it runs after sourcing an activation script."""
    # dash would drop exported functions, and `module` is one.
    shell = shutil.which("bash") or "/bin/sh"
    steps = '_envkit_script=$1; shift; . "$_envkit_script" && exec "$@"'
    return [shell, "-c", steps, "envkit", str(script), *map(str, command)]


def entrance_of(record: EnvRecord, root: Path) -> Path | None:
    """Return the script that enters the image with an environment's framework, if there is one."""
    if record.base:
        return record.base.path / ENTER if record.base.packed else None
    return root / ENTER if record.packed else None


def missing_for_activation(record: EnvRecord, script: str = "activate") -> list[Path]:
    """List the files that activation needs and that are gone.

    That includes Python, as without it `python` would silently be some other one.
    """
    needed = [record.path / script, record.path / "bin/python"]
    if record.packed:
        needed.append(record.path / IMAGE)
    if record.base:
        needed.append(record.base.path / record.compat_marker)
    return [path for path in needed if not os.path.exists(path)]


def require_activatable(record: EnvRecord, script: str = "activate") -> Path:
    """Return the path of an activation script, or raise if the environment is too damaged."""
    if missing := missing_for_activation(record, script):
        why = LOST_BASE if record.has_lost_its_base else f"{missing[0]} is gone"
        hint = f"Restore it: envkit repair {reference_to(record)}"
        raise EnvkitError(f"{record.name} is {state_of(record)}: {why}.", hint)
    return record.path / script


def require_native(record: EnvRecord) -> None:
    """Raise if an environment is for another processor than this machine's."""
    if record.is_for_other_machine:
        raise EnvkitError(
            f"{record.name} is for {record.entry.platform}, and this machine is {host_platform()}.",
            f"Use it on a node: envkit shell {reference_to(record)}",
        )


@dataclass(frozen=True)
class EnvRunner:
    """Runs checks in an environment, with a directory of their own for whatever they write."""

    root: Path
    script: Path | None
    """The script to source. None for an environment that is taken as this shell has it."""
    temporary: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    interpreter: Path | None = None
    entrance: Path | None = None
    """The script that enters the image, if the framework is in one."""

    @cached_property
    def entering(self) -> Entering:
        """Enter the image once, to learn how that goes on this node."""
        assert self.entrance
        command = [str(self.entrance), "--explain"]
        return Entering.from_explanation(
            process.run(command, env=self.all_variables, timeout=UNPACK_SECONDS)
        )

    @property
    def contents(self) -> Path:
        """Return the directory in which the environment's programs see the framework's files."""
        return (self.entrance and self.entering.place) or self.root

    def real_path(self, path: Path) -> str | None:
        """Resolve a path as the environment's programs would. Return None if nothing is there."""
        if self.entrance is None:
            return os.path.realpath(path) if path.exists() else None
        outcome = self.run(["readlink", "-e", path], UNPACK_SECONDS)
        return None if outcome.status else outcome.tail(1)

    @property
    def program(self) -> Path:
        """Return the path of the environment's Python."""
        return self.interpreter or self.root / "bin/python"

    @property
    def python(self) -> list[str]:
        """Return the command that starts the environment's Python, activated."""
        return self._activated([self.program])

    def probe(self, script: str | Path, request: Mapping[str, object], timeout: float) -> Report:
        """Run a probe with the environment's Python."""
        return run_probe(
            self.python,
            script,
            request,
            timeout=timeout,
            env=self.all_variables,
            cwd=self.temporary,
        )

    def run(self, command: Sequence[str | Path], timeout: float) -> process.Outcome:
        """Run a command in the activated environment."""
        if self.entrance:
            command = [self.entrance, *command]
        return process.run(self._activated(command), env=self.all_variables, timeout=timeout)

    def _activated(self, command: Sequence[str | Path]) -> list[str]:
        # Through a shell either way, so that a program that cannot start is an exit status.
        return activated_command(self.script or Path(os.devnull), command)

    @property
    def all_variables(self) -> dict[str, str]:
        """Return the variables that programs start with, before activation."""
        # Login nodes cap threads, and these libraries start one for every core.
        threads = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
        pools = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
        return {
            **os.environ,
            **FEW_HEAPS,
            **dict.fromkeys(threads + pools, "2"),
            "TMPDIR": str(self.temporary),
            # An image is unpacked where a job would unpack it, and only once.
            "_ENVKIT_TMPDIR": os.environ.get("TMPDIR", ""),
            # A check is over in minutes, and another node could not tell that.
            "_ENVKIT_NO_LEASE": "1",
            # A probe imports its neighbour.
            "PYTHONSAFEPATH": "",
            **self.variables,
        }
