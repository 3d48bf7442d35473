"""Define the documents of `job`, `dask` and `watch`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.jobs.watch import Sample


class Job(Struct, frozen=True, kw_only=True):
    site: str
    scheduler: str
    script: str
    id: str | None
    log: Path | None


class DaskSettings(Struct, frozen=True, kw_only=True):
    path: Path
    settings: str
    written: bool


class WatchedGpu(Struct, frozen=True, kw_only=True):
    node: str
    gpu: int
    name: str
    mean_use_percent: float | None
    peak_memory_mib: int
    has_process: bool
    idle: bool


class Watched(Struct, frozen=True, kw_only=True):
    ok: bool
    job: str
    gpus: Sequence[WatchedGpu]
    samples: Sequence[Sample]
