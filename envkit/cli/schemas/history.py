"""Define the documents of `history` and `rollback`."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.envs.history import Action, VersionChange


class HistoryRow(Struct, frozen=True, kw_only=True):
    revision: int
    time: datetime.datetime
    action: Action
    summary: str
    versions: Sequence[VersionChange]
    current: bool
    build: Path | None
    """None if it has been deleted."""


class RolledBack(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    revision: int
    versions: Sequence[VersionChange]
    rolled_back: bool
