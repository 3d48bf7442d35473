"""Read NVIDIA's tables of GPU models, generations, and the driver that each CUDA needs."""

import functools

from envkit.compat.data import shipped
from envkit.compat.entry import Dotted, Table
from envkit.compat.versions import numbers, series
from envkit.system.documents import read_document


class Capability(Table, frozen=True, kw_only=True):
    """Describe the GPUs of one compute capability, and the drivers that support them."""

    generation: str
    first_cuda: Dotted
    """The first toolkit that compiles for this capability."""
    first_driver: Dotted
    last_driver: Dotted | None = None
    models: tuple[str, ...]


class Nvidia(Table, frozen=True, kw_only=True):
    """Hold the tables of matrices/gpus.toml."""

    version: int
    arm_hosted: tuple[str, ...]
    first_driver: dict[str, Dotted]
    minor_compatibility: dict[str, Dotted]
    capability: dict[str, Capability]
    aliases: dict[str, str]

    def drivers_for(self, cuda: str) -> tuple[str, str] | None:
        """Return the oldest driver that runs a toolkit at all, and the oldest that runs all of it.

        Return None if the toolkit is not in the table.
        """
        first = self.first_driver.get(series(cuda))
        if first is None:
            return None
        floor = self.minor_compatibility.get(cuda.split(".")[0], first)
        oldest, full = sorted([floor, first], key=numbers)
        return oldest, full

    def least_driver_with(self, cuda: str) -> str | None:
        """Return a lower bound for the version of a driver that reports only its newest CUDA."""
        older = [
            driver
            for toolkit, driver in self.first_driver.items()
            if numbers(toolkit) <= numbers(cuda)
        ]
        return max(older, key=numbers, default=None)


@functools.cache
def nvidia() -> Nvidia:
    """Load NVIDIA's tables."""
    return read_document(shipped("matrices") / "gpus.toml", Nvidia, newest=1)
