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
        lease.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lease.release()
