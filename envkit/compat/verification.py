"""What was seen when each entry was really built. `python -m maintenance verify` writes it."""

import datetime
import functools
from pathlib import Path

import msgspec

from envkit.compat.data import shipped
from envkit.compat.entry import Entry
from envkit.system.documents import read_document

FORMAT_VERSION = 1


class Rehearsal(msgspec.Struct, frozen=True, kw_only=True):
    """A run of the GPU code on a stand-in whose kernels do nothing. It is never a training."""

    gpus: tuple[str, ...]
    """The models that the stand-in played."""
    steps: tuple[str, ...]
    """Those of the smoke training that ran to their end, with their numbers unchecked."""


class Verification(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    date: datetime.date
    lock: str
    """The digest of the lock that was installed."""
    facts: str
    """The digest of the entry's facts that were compared with the binaries."""
    passed: bool
    download_bytes: int
    disk_bytes: int
    """With the package cache, whose files the environment shares."""
    inodes: int
    shown: dict[str, str]
    """For each step, what it showed."""
    rehearsal: Rehearsal | None = None
    gpu_training: str | None = None
    """The real GPU and driver on which the smoke training passed."""


class Verifications(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    entry: dict[str, Verification] = {}


def verifications_path() -> Path:
    return shipped("matrices") / "verified.toml"


@functools.cache
def verifications() -> Verifications:
    return read_document(verifications_path(), Verifications, newest=FORMAT_VERSION)


def verification_of(entry: Entry) -> Verification | None:
    """A lab's own entry has none, even under a shipped entry's name."""
    is_shipped = Path(entry.locks) == shipped("lockfiles")
    return verifications().entry.get(entry.name) if is_shipped else None
