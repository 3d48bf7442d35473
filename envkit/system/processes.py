"""Read from /proc which processes run on this node, and which files they use."""

import contextlib
import functools
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

_PROC = Path("/proc")
# Counted from the field after the command's name, as proc(5) lists them.
_STATE, _START_TICKS = 0, 19


@dataclass(frozen=True)
class RunningProcess:
    """Describes a process. Of another user's, only the start of the command line can be read."""

    pid: int
    uid: int
    name: str
    started: float
    paths: frozenset[str]
    """Its program and script, working directory, open files and loaded libraries."""
    variables: dict[str, str]
    """The variables that it was started with."""
    is_hidden: bool


def running_processes() -> list[RunningProcess]:
    """List the processes that this one can see."""
    processes = []
    for name in filter(str.isdigit, os.listdir(_PROC)):
        # It may end while it is read.
        with contextlib.suppress(OSError, IndexError):
            if is_alive(int(name)):
                processes.append(_read_process(_PROC / name))
    return processes


def is_alive(pid: int) -> bool:
    """Tell whether a process runs. One that only waits to be reaped does not."""
    try:
        return _status_of(_PROC / str(pid))[1][_STATE] != "Z"
    except (OSError, IndexError):
        return False


@functools.cache
def pid_namespace() -> str:
    """Return the number of the namespace in which this process's ids hold."""
    try:
        return re.sub(r"\D", "", os.readlink(_PROC / "self/ns/pid"))
    except OSError:
        return ""


def _status_of(directory: Path) -> tuple[str, list[str]]:
    start, _, fields = os.fsdecode((directory / "stat").read_bytes()).rpartition(")")
    return start.partition("(")[2], fields.split()


def _read_process(directory: Path) -> RunningProcess:
    name, fields = _status_of(directory)
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[_START_TICKS]) / os.sysconf(
        "SC_CLK_TCK"
    )
    paths = set(os.fsdecode((directory / "cmdline").read_bytes()).split("\0")[:2])
    variables, is_hidden = {}, False
    try:
        for entry in os.fsdecode((directory / "environ").read_bytes()).split("\0"):
            key, _, value = entry.partition("=")
            variables[key] = value
        paths.update(re.findall(r" (/.*)", os.fsdecode((directory / "maps").read_bytes())))
        for link in (directory / "cwd", *(directory / "fd").iterdir()):
            with contextlib.suppress(OSError):
                paths.add(os.readlink(link))
    except PermissionError:
        is_hidden = True
    uid = directory.stat().st_uid
    started = time.time() - age
    return RunningProcess(
        int(directory.name), uid, name, started, frozenset(paths), variables, is_hidden
    )
