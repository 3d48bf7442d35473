"""Define what a scheduler reports of its cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from envkit.compat.gpus import parse_gpu
from envkit.sites.profile import WORD, GpuKind, Jobs, Partition

UNNAMED_GPU = "unknown"
# Partitions with such names are brief, or take a job's nodes away again.
_SPECIAL = re.compile(r"backfill|preempt|scav|requeue|debug|test|dev|interact|short|low|vis", re.I)


@dataclass(frozen=True)
class NodeGroup:
    """Describes nodes that have the same GPUs and features."""

    kind: GpuKind
    selectors: frozenset[str]
    """The GPU types and features by which a job can ask for them, in lower case."""
    gpus: int | None = None
    """The number on one node."""


@dataclass(frozen=True)
class GpuNode:
    """Describes one node that has GPUs."""

    name: str
    partitions: tuple[str, ...]
    kind: GpuKind
    outage: str = ""
    """The scheduler's word for its state, if it takes no jobs."""


@dataclass(frozen=True)
class Survey:
    """Holds what a scheduler reports of its cluster."""

    partitions: dict[str, Partition]
    jobs: Jobs
    groups: dict[str, list[NodeGroup]] = field(default_factory=dict)
    """The GPU nodes of each partition."""
    resources: frozenset[str] | None = None
    """The names that a job may ask for, where the scheduler lists all of them."""


def usual_gpu_partition(partitions: Mapping[str, Partition], default: str | None) -> str | None:
    """Choose the site's default if it has GPUs, else the plainest that is called for its GPUs."""

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        return name != default, bool(_SPECIAL.search(name)), "gpu" not in name.lower(), len(name)

    return min((name for name, each in partitions.items() if each.gpus), key=rank, default=None)


def kind_of_resources(gpu_type: str | None, capability_text: str | None) -> GpuKind:
    """Work out a node's GPU from the values of its resources for type and capability."""
    if not gpu_type or not re.fullmatch(WORD, gpu_type):
        gpu_type = None
    # Sites write it as 7.000000, 70 or sm_70, and some list every lower one too.
    found = re.findall(r"(?<![0-9.])(1[0-9]|[2-9])\.?([0-9])0*(?![0-9.])", capability_text or "")
    highest = max(((int(major), int(minor)) for major, minor in found), default=None)
    if gpu_type and (parse_gpu(gpu_type).architecture or not highest):
        return GpuKind(model=parse_gpu(gpu_type).name, type=gpu_type)
    return GpuKind(model=f"{highest[0]}.{highest[1]}" if highest else UNNAMED_GPU, type=gpu_type)
