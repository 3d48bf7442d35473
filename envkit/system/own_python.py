"""Start the Python that envkit runs on, in places where its module is not loaded."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from envkit.system.probe import ProbeRunner, Report, run_probe


def library_directories() -> list[str]:
    """List the directories of LD_LIBRARY_PATH that this Python's own libraries came from."""
    library_path = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    listed = {os.path.realpath(directory): directory for directory in library_path if directory}
    if not listed or sys.platform != "linux":
        return []
    with open("/proc/self/maps", errors="replace") as maps:
        mapped = {os.path.dirname(line.split(None, 5)[-1].strip()) for line in maps}
    mapped.add(os.path.realpath(sysconfig.get_config_var("LIBDIR") or "/"))
    return [directory for real, directory in listed.items() if real in mapped]


def shell_command() -> str:
    """Return a POSIX shell command that starts this Python in any job or environment."""
    words = ["/usr/bin/env -u PYTHONPATH -u PYTHONHOME -u PYTHONNOUSERSITE"]
    if directories := library_directories():
        appended = shlex.quote(":".join(directories))
        words.append(f'LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{appended}')
    return " ".join([*words, shlex.quote(sys.executable), "-P"])


def purge_guard() -> str:
    """Return shell lines to put before starting envkit, for when a purge has damaged it.

    They hand over to the launcher, which reinstalls envkit at the same path, or say what to run.
    An envkit that neither the launcher nor a lab's script installed needs none.
    """
    venv = Path(sys.prefix)
    if (venv / "launcher").is_file():
        launcher = shlex.quote(os.fsdecode((venv / "launcher").read_bytes()))
        restore = [f'if [ -x {launcher} ]; then exec {launcher} "$@"; fi']
        hint = "Run scripts/envkit from a clone of envkit, which installs it again."
    elif (venv / "lab-script").is_file():
        script = os.fsdecode((venv / "lab-script").read_bytes())
        restore = []
        hint = f"Run your lab's script again: sh {shlex.quote(script or 'join.sh')}"
    else:
        return ""
    error = f"error: envkit's own files in {venv.parent} are missing or incomplete."
    lines = [*restore, f"printf '%s\\n' {shlex.join([error, hint])} >&2", "exit 127"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"if ! /bin/sh {shlex.quote(str(venv / 'intact'))} 2>/dev/null; then\n{body}fi\n"


def probe_here(variables: Mapping[str, str | None] | None = None) -> ProbeRunner:
    """Return a runner of probes on this Python. A variable that is None is unset for them."""

    def probe(script: str, request: Mapping[str, object], timeout: float) -> Report:
        merged = {**os.environ, **(variables or {})}
        env = {name: value for name, value in merged.items() if value is not None}
        return run_probe([sys.executable, "-I", "-S"], script, request, timeout=timeout, env=env)

    return probe
