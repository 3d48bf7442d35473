"""Define the documents of `keras` and its subcommands."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.keras.directory import State


class KerasStatus(Struct, frozen=True, kw_only=True):
    path: Path
    state: State
    target: Path | None
    actions: Sequence[str]
    displaced: Sequence[Path]
    kept: Sequence[Path]


class Prefetched(Struct, frozen=True, kw_only=True):
    path: Path
    datasets: Sequence[str]
    fetched: Sequence[Path]
