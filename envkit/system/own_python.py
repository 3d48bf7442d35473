"""Start the Python that envkit runs on, in places where its module is not loaded."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping

from envkit.system.probe import ProbeRunner, Report, run_probe


def library_folders() -> list[str]:
    """The folders of LD_LIBRARY_PATH that this Python's own libraries came from."""
    listed = {os.path.realpath(f): f for f in os.environ.get("LD_LIBRARY_PATH", "").split(":") if f}
    if not listed or sys.platform != "linux":
        return []
    with open("/proc/self/maps", errors="replace") as maps:
        mapped = {os.path.dirname(line.split(None, 5)[-1].strip()) for line in maps}
    mapped.add(os.path.realpath(sysconfig.get_config_var("LIBDIR") or "/"))
    return [folder for real, folder in listed.items() if real in mapped]


def shell_command() -> str:
    """For a POSIX shell, in any job or environment."""
    folders = shlex.quote(":".join(library_folders()))
    path = f'LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{folders} '
    start = "/usr/bin/env -u PYTHONPATH -u PYTHONHOME -u PYTHONNOUSERSITE "
    return f"{start}{path if library_folders() else ''}{shlex.quote(sys.executable)} -P"


def probe_here(variables: Mapping[str, str | None] | None = None) -> ProbeRunner:
    def probe(script: str, request: Mapping[str, object], timeout: float) -> Report:
        env = {k: v for k, v in {**os.environ, **(variables or {})}.items() if v is not None}
        return run_probe([sys.executable, "-I", "-S"], script, request, timeout=timeout, env=env)

    return probe
