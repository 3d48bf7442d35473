"""Run a probe that imports an environment's framework."""

import signal
from collections.abc import Mapping

from envkit.activation.runner import EnvRunner
from envkit.compat.entry import Entry
from envkit.envs.kinds import KINDS
from envkit.envs.prefix import SHARED
from envkit.system.probe import Report
from envkit.system.process import Outcome

IMPORT_SECONDS = 900


def probe_framework(
    entry: Entry,
    runner: EnvRunner,
    request: Mapping[str, object],
    timeout: float,
    script: str | None = None,
) -> Report:
    """Run the entry's own probe, or `script`, with the driver's stub if importing needs one."""
    if entry.stack and entry.stack.driver_stub:
        # A module's stub has an absolute path.
        roots = (runner.contents, runner.root / SHARED)
        stub = entry.stack.driver_stub
        stubs = (kind.conda_prefix(root) / stub for root in roots for kind in KINDS.values())
        found = filter(runner.real_path, dict.fromkeys(stubs))
        request = {**request, "driver_stub": next(map(str, found), None)}
    return runner.probe(script or entry.framework.probe, request, timeout)


def ending_of(outcome: Outcome) -> str:
    """Say how a framework's process ended, with the cause if it was an illegal instruction."""
    if outcome.status == -signal.SIGILL:
        return f"{outcome.ending}: this processor lacks instructions that it needs, usually AVX"
    return outcome.ending
