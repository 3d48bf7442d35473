"""Keep in the home what each build of an environment's history was made of.

With that, a rollback needs only a network, and a purged build's files are still told from the
user's.
"""

import contextlib
import gzip
import zlib
from pathlib import Path

import msgspec

from envkit.envs.history import History
from envkit.envs.home_copies import SNAPSHOT_SUFFIX, records_directory
from envkit.envs.manifest import Manifest
from envkit.envs.record import EnvRecord
from envkit.locks.lock import Lock
from envkit.system.files import write_atomically

FORMAT_VERSION = 1


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """Holds what is needed to make a build again, and to tell its files from the user's."""

    version: int = FORMAT_VERSION
    record: EnvRecord
    lock: Lock
    manifest: Manifest | None


def save_snapshot(directory: Path, build: Path, snapshot: Snapshot) -> None:
    """Store a build's snapshot, unless it is stored already."""
    path = directory / f"{build.name}{SNAPSHOT_SUFFIX}"
    if not path.exists():
        write_atomically(path, gzip.compress(msgspec.json.encode(snapshot)))


def prune_snapshots(directory: Path, history: History) -> None:
    """Delete the snapshots of the builds that a history no longer has."""
    for path in directory.glob(f"*{SNAPSHOT_SUFFIX}"):
        if not history.has_build(Path(path.name.removesuffix(SNAPSHOT_SUFFIX))):
            path.unlink()


def find_snapshot(build: Path) -> Snapshot | None:
    """Read a build's snapshot. Its name is random, so no other cluster's is taken for it."""
    for path in records_directory().glob(f"*/{build.name}{SNAPSHOT_SUFFIX}"):
        with contextlib.suppress(OSError, EOFError, zlib.error, msgspec.MsgspecError):
            snapshot = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Snapshot)
            if snapshot.version <= FORMAT_VERSION:
                return snapshot
    return None
