"""Start a program inside an environment, through the very script that jobs source."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envkit.envs.record import LOCK, EnvRecord, records_directory
from envkit.errors import EnvkitError
from envkit.sites.profile import Modules
from envkit.sites.recognition import known_site
from envkit.system import process
from envkit.system.caps import FEW_HEAPS
from envkit.system.probe import Report, run_probe

LOST_BASE = "the shared environment under it is gone, or has another Python or framework now"


def activated_command(script: Path, command: Sequence[str | Path]) -> list[str]:
    # dash would drop exported functions, and `module` is one.
    shell = shutil.which("bash") or "/bin/sh"
    steps = '_envkit_script=$1; shift; . "$_envkit_script" && exec "$@"'
    return [shell, "-c", steps, "envkit", str(script), *map(str, command)]


def rebuild_command(record: EnvRecord) -> str:
    entry = [] if record.has_module_framework else [record.entry.name]
    words = ["envkit", "create", *entry, "--prefix", record.prefix, "--force"]
    words += ["--name", record.name] if record.name != record.entry.name else []
    words += ["--kind", record.kind, *["--slim"] * record.slim]
    words += ["--python", record.python] if record.python != record.entry.python else []
    usual = site.modules if (site := known_site()) else Modules()
    for module in (record.modules and record.modules.asked) or ["none"] * bool(usual.load):
        words += ["--module", module]
    if record.has_module_cuda or usual.cuda == "modules":
        words += ["--cuda", "modules" if record.has_module_cuda else "bundled"]
    lock = records_directory() / record.name / LOCK
    # The lock at home has the exact versions, where a list would be long or would not say them.
    is_plain = len(record.requested) < 4 and not any("://" in each for each in record.requested)
    if not is_plain and os.path.exists(lock):
        return shlex.join([*words, "--file", str(lock)])
    return shlex.join(words + [word for each in record.requested for word in ("--with", each)])


def missing_for_activation(record: EnvRecord, script: str = "activate") -> list[Path]:
    """Without its Python, `python` would silently be some other one."""
    needed = [record.path / script, record.path / "bin/python"]
    needed += [record.base.path / record.compat_marker] if record.base else []
    return [path for path in needed if not os.path.exists(path)]


def require_activatable(record: EnvRecord, script: str = "activate") -> Path:
    if lacking := missing_for_activation(record, script):
        why = LOST_BASE if record.has_lost_its_base else f"{lacking[0]} is gone"
        hint = f"Restore it: envkit repair {record.name}"
        raise EnvkitError(f"{record.name} is {record.state}: {why}.", hint)
    return record.path / script


@dataclass(frozen=True)
class EnvRunner:
    """Runs checks in an environment, with a folder of their own for whatever they write."""

    root: Path
    script: Path | None
    """None for an environment that is taken as this shell has it."""
    temporary: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    interpreter: Path | None = None

    @property
    def program(self) -> Path:
        return self.interpreter or self.root / "bin/python"

    @property
    def python(self) -> list[str]:
        return self._entered([self.program])

    def probe(self, script: str | Path, request: Mapping[str, object], timeout: float) -> Report:
        return run_probe(
            self.python,
            script,
            request,
            timeout=timeout,
            env=self.all_variables,
            cwd=self.temporary,
        )

    def run(self, command: Sequence[str | Path], timeout: float) -> process.Outcome:
        return process.run(self._entered(command), env=self.all_variables, timeout=timeout)

    def _entered(self, command: Sequence[str | Path]) -> list[str]:
        # Through a shell either way, so that a program that cannot start is an exit status.
        return activated_command(self.script or Path(os.devnull), command)

    @property
    def all_variables(self) -> dict[str, str]:
        # Login nodes cap threads, and these libraries start one for every core.
        threads = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
        pools = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
        return {
            **os.environ,
            **FEW_HEAPS,
            **dict.fromkeys(threads + pools, "2"),
            "TMPDIR": str(self.temporary),
            # A probe imports its neighbour.
            "PYTHONSAFEPATH": "",
            **self.variables,
        }
