"""The check that a new build must pass before it becomes an environment."""

import re
import signal
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from envkit.envs.activation import activation_of
from envkit.envs.entering import Inside
from envkit.envs.kinds import KINDS
from envkit.envs.libraries import load_libraries
from envkit.envs.record import EnvRecord
from envkit.envs.shells import POSIX
from envkit.errors import EnvkitError
from envkit.system.files import write_new
from envkit.system.probe import Report
from envkit.system.process import Outcome

IMPORT_SECONDS = 900


def probe_framework(
    record: EnvRecord, inside: Inside, request: Mapping[str, object], timeout: float
) -> Report:
    stack = record.entry.stack
    if stack and stack.driver_stub:
        # A module's stub has an absolute path.
        stub = KINDS[record.kind].conda_prefix(inside.root) / stack.driver_stub
        request = {**request, "driver_stub": str(stub)}
    return inside.probe(record.entry.framework.probe, request, timeout)


def ending_of(outcome: Outcome) -> str:
    if outcome.status == -signal.SIGILL:
        return f"{outcome.ending}: this processor lacks instructions that it needs, usually AVX"
    return outcome.ending


def prove(record: EnvRecord, build: Path, temporary: Path) -> str:
    """Load every CUDA library and import the framework. Returns a sentence on what was shown."""
    entry = record.entry
    # The check leaves no trace in the user's home or Keras folder.
    activation = replace(activation_of(record, build), keras=str(temporary / "keras"))
    script = temporary / "activate"
    write_new(script, POSIX.enter(activation))
    inside = Inside(build, script, temporary, {"HOME": str(temporary)})
    faults = [
        f"{library.name}: {library.error or f'came from {library.path}'}"
        for library in load_libraries(entry, inside)
        if library.error or not library.belongs_to(build)
    ]
    if faults:
        raise EnvkitError(
            "The new environment's CUDA libraries do not all load, so it was not created.",
            "Unset LD_PRELOAD if it is set, then run the same command with --force.",
            "\n".join(faults),
        )
    report = probe_framework(record, inside, {}, IMPORT_SECONDS)
    imported = report.first("imported")
    if not imported or re.split("[^0-9.]", imported["version"])[0].rstrip(".") != entry.version:
        what = f"gave version {imported['version']}" if imported else ending_of(report.outcome)
        extras = "Leave out or pin the --with package that the message names. "
        extras *= bool(record.requested)
        if "libcuda.so.1: cannot open" in report.outcome.output:
            extras = "It needs the driver: run this on a GPU node, or add the toolkit's --module. "
        raise EnvkitError(
            f"Importing {entry.title} {what}, so the environment was not created.",
            extras + "If the login node limits memory, run the command in an interactive job.",
            report.outcome.tail(12),
        )
    stub = " (with a stub for the driver, which it needs to import)" if report.first("stub") else ""
    libraries = f", and its {len(entry.libraries)} CUDA libraries load" if entry.is_gpu else ""
    return f"{entry.title} imports{stub}{libraries}."
