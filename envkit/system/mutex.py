"""Exclude other processes with a lock that needs neither flock nor hard links."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# A holder on this node that died is noticed at once. One on another node is given up after
# this long without a heartbeat. Every envkit that shares a prefix must use the same value.
LEASE_SECONDS = 60


@contextmanager
def exclusive(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the lock at `path`. Call `on_wait` once if another process has it."""
    # filelock is slow to import, and most commands take no lock.
    from filelock import SoftFileLease, Timeout

    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS)
    try:
        lease.acquire(timeout=0.5)
    except Timeout:
        on_wait()
        while not lease.is_locked:
            heartbeat = _heartbeat(path)
            try:
                lease.acquire(timeout=LEASE_SECONDS * 1.25, poll_interval=0.5)
            except Timeout:
                # To replace a dead holder's file, filelock makes another. A full disk refuses that.
                if heartbeat and _heartbeat(path) == heartbeat:
                    path.unlink(missing_ok=True)
    try:
        yield
    finally:
        lease.release()


def _heartbeat(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns
