"""NVIDIA's facts: GPU models, their generations, and the driver that each CUDA needs."""

import functools

from envkit.compat.data import shipped
from envkit.compat.entry import Dotted, Table
from envkit.compat.versions import numbers, series
from envkit.system.documents import read_document


class Capability(Table, frozen=True, kw_only=True):
    generation: str
    first_cuda: Dotted
    """The first toolkit that compiles for it."""
    first_driver: Dotted
    last_driver: Dotted | None = None
    models: tuple[str, ...]


class Nvidia(Table, frozen=True, kw_only=True):
    version: int
    arm_hosted: tuple[str, ...]
    first_driver: dict[str, Dotted]
    minor_compatibility: dict[str, Dotted]
    capability: dict[str, Capability]
    aliases: dict[str, str]

    def drivers_for(self, cuda: str) -> tuple[str, str] | None:
        """The oldest driver that runs a toolkit at all, and the oldest that runs all of it."""
        first = self.first_driver.get(series(cuda))
        if first is None:
            return None
        floor = self.minor_compatibility.get(cuda.split(".")[0], first)
        oldest, full = sorted([floor, first], key=numbers)
        return oldest, full

    def least_driver_with(self, cuda: str) -> str | None:
        """A lower bound for a driver that tells only which CUDA it supports."""
        older = [d for v, d in self.first_driver.items() if numbers(v) <= numbers(cuda)]
        return max(older, key=numbers, default=None)


@functools.cache
def nvidia() -> Nvidia:
    return read_document(shipped("matrices") / "gpus.toml", Nvidia, newest=1)
