"""Measure a command's time and memory, and a directory's bytes and inodes."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from envkit.system.files import walk

Figures = dict[str, float]


def measure(command: Sequence[str | Path], variables: Mapping[str, str]) -> Figures:
    """Run a command, and return its wall time, CPU time and peak memory."""
    has_ended, samples = threading.Event(), [0.0]

    def sample() -> None:
        while not has_ended.wait(0.2):
            samples.append(_resident_bytes(child.pid))

    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        child = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        threading.Thread(target=sample, daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.monotonic() - started, status
        has_ended.set()
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-3000:]}")
    return {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "memory": max(samples)}


def _resident_bytes(process: int) -> float:
    """Add up the resident memory of a process tree, mapped files included."""
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return own + sum(
            _resident_bytes(int(each)) for path in lists for each in path.read_text().split()
        )
    return 0


def disk_usage(directory: Path) -> Figures:
    """Count a directory's bytes and inodes. A hard-linked file counts once, as for a quota."""
    statuses = (file.stat(follow_symlinks=False) for file in walk(directory))
    sizes = {status.st_ino: status.st_blocks * 512 for status in statuses}
    return {"bytes": sum(sizes.values()), "inodes": len(sizes)}
