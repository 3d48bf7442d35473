"""Wall time, CPU time and memory of a command; bytes and inodes of a folder."""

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
    has_ended, samples = threading.Event(), [0.0]

    def sample() -> None:
        while not has_ended.wait(0.2):
            samples.append(_resident(child.pid))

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


def _resident(process: int) -> float:
    """Of a process and all that it started, with the pages of the files that they map."""
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return own + sum(
            _resident(int(each)) for path in lists for each in path.read_text().split()
        )
    return 0


def footprint(directory: Path) -> Figures:
    """A file with several names counts once, as it does for a quota."""
    statuses = (entry.stat(follow_symlinks=False) for entry in walk(directory))
    sizes = {status.st_ino: status.st_blocks * 512 for status in statuses}
    return {"bytes": sum(sizes.values()), "inodes": len(sizes)}
