"""Read the results of building each entry, which `python -m maintenance verify` records."""

import datetime
import functools
from pathlib import Path

import msgspec

from envkit.compat.data import shipped
from envkit.compat.entry import Entry
from envkit.compat.platforms import X86
from envkit.compat.releases import is_shipped
from envkit.system.documents import read_document

FORMAT_VERSION = 1


class Rehearsal(msgspec.Struct, frozen=True, kw_only=True):
    """Record a run of the GPU code on a stand-in whose kernels do nothing. It is no training."""

    gpus: tuple[str, ...]
    """The models that the stand-in simulated."""
    steps: tuple[str, ...]
    """The smoke training's steps that ran to their end. Their numbers were not checked."""


class Verification(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Record what was observed when an entry was built from its lock."""

    date: datetime.date
    lock: str
    """The hash of the lock that was installed."""
    facts: str
    """The hash of the entry's facts that were compared with the binaries."""
    passed: bool
    download_bytes: int
    disk_bytes: int
    """Includes the package cache, whose files the environment shares."""
    inodes: int
    shown: dict[str, str]
    """A sentence on the outcome of each step, by the step's name."""
    rehearsal: Rehearsal | None = None
    gpu_training: str | None = None
    """The real GPU and driver on which the smoke training passed."""


class Verifications(msgspec.Struct, frozen=True, kw_only=True):
    """Hold matrices/verified.toml."""

    version: int = FORMAT_VERSION
    entry: dict[str, Verification] = {}


def verifications_path() -> Path:
    """Return the path of the shipped results."""
    return shipped("matrices") / "verified.toml"


@functools.cache
def verifications() -> Verifications:
    """Load the shipped results."""
    return read_document(verifications_path(), Verifications, newest=FORMAT_VERSION)


def verification_of(entry: Entry) -> Verification | None:
    """Return the entry's recorded result, which may be outdated.

    A lab's own entry has none, even under a shipped entry's name.
    """
    if not is_shipped(entry) or entry.platform != X86:
        return None
    return verifications().entry.get(entry.series_name)
