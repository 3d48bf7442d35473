"""Read what `sinfo` says of a cluster's partitions and nodes."""

import re
from collections.abc import Sequence

from msgspec import structs

from envkit.compat.gpus import Gpu, gigabytes_in, parse_gpu
from envkit.errors import UsageError
from envkit.sites.profile import WORD, GpuKind, Jobs, Partition
from envkit.sites.schedulers.inventory import (
    UNNAMED_GPU,
    GpuNode,
    NodeGroup,
    Survey,
    usual_gpu_partition,
)
from envkit.sites.units import parse_time

PARTITION_FORMAT = "%P|%a|%l|%G|%f"
NODE_FORMAT = "%N|%R|%T|%G|%f"
# A star follows the state of a node that does not answer.
_OUTAGE = re.compile(r"down|drain|fail|maint|inval|future|unknown|\*$")


def read_sinfo(output: str) -> Survey:
    """Parse lines of `PARTITION_FORMAT`."""
    limits: dict[str, str | None] = {}
    groups: dict[str, list[NodeGroup]] = {}
    default = None
    for starred_name, availability, limit, gres, features in _rows(output):
        name = starred_name.rstrip("*")
        if availability != "up" or not re.fullmatch(WORD, name):
            continue
        if starred_name.endswith("*"):
            default = name
        limits[name] = _time_limit(limit)
        groups.setdefault(name, []).extend(_groups(gres, features))
    partitions = {
        name: Partition(
            gpus=tuple(dict.fromkeys(each.kind for each in groups[name])), max_time=limit
        )
        for name, limit in limits.items()
    }
    return Survey(partitions, Jobs(gpu_partition=usual_gpu_partition(partitions, default)), groups)


def read_nodes(output: str) -> list[GpuNode]:
    """Parse lines of `NODE_FORMAT`, of which a node has one for each of its partitions."""
    nodes: dict[str, GpuNode] = {}
    for name, partition, state, gres, features in _rows(output):
        if groups := _groups(gres, features):
            earlier = nodes[name].partitions if name in nodes else ()
            outage = state if _OUTAGE.search(state) else ""
            nodes[name] = GpuNode(name, (*earlier, partition), groups[0].kind, outage)
    return list(nodes.values())


def _rows(output: str) -> list[list[str]]:
    return [row for line in output.splitlines() if len(row := line.strip().split("|")) == 5]


def _groups(gres: str, feature_list: str) -> list[NodeGroup]:
    features = [each for each in feature_list.split(",") if re.fullmatch(WORD, each)]
    return [
        NodeGroup(
            _gpu_kind(gpu_type, features),
            frozenset(each.lower() for each in (*features, gpu_type) if each),
            count,
        )
        for gpu_type, count in _gpu_counts(gres).items()
    ]


def _time_limit(text: str) -> str | None:
    """Return a partition's time limit, or None for `infinite` and for zero."""
    try:
        parse_time(text)
    except UsageError:
        return None
    return text


def _gpu_counts(gres: str) -> dict[str | None, int]:
    """Count each GPU type in the likes of `gpu:a100:4(S:0-1),shard:8`, with None for `gpu:2`."""
    counts: dict[str | None, int] = {}
    for resource in re.sub(r"\([^)]*\)", "", gres).split(","):
        name, *rest = [part for part in resource.split(":") if part != "no_consume"]
        has_type = len(rest) > 1 or (rest and not rest[0].isdigit())
        if name == "gpu":
            gpu_type = rest[0] if has_type and re.fullmatch(WORD, rest[0]) else None
            count = int(rest[-1]) if rest and rest[-1].isdigit() else 1
            counts[gpu_type] = counts.get(gpu_type, 0) + count
    return counts


def _gpu_kind(gpu_type: str | None, features: Sequence[str]) -> GpuKind:
    """Work out a node's GPU from its GRES type, or else from its features."""
    gpu = parse_gpu(gpu_type or "")
    # A bare number is more often a system's version than a capability.
    parsed = {each: parse_gpu(each) for each in features if not re.fullmatch(r"[0-9.]+", each)}
    gpu_features = [
        feature
        for feature, its_gpu in parsed.items()
        if its_gpu.facts and gpu.architecture in (None, its_gpu.architecture)
    ]
    feature = min(gpu_features, key=lambda each: _vagueness(parsed[each]), default=None)
    if feature and not gpu.architecture:
        gpu = parsed[feature]
    model = gpu.capability if gpu.is_capability_only else gpu.model
    kind = GpuKind(model=model or UNNAMED_GPU, type=gpu_type, constraint=feature)
    # Any other feature with a size is as likely to be the host's memory.
    of_gpu = [*gpu_features, *(each for each in features if re.search("gpu|vram", each, re.I))]
    size = None if kind.stated_gigabytes else next(filter(None, map(gigabytes_in, of_gpu)), None)
    return structs.replace(kind, gigabytes=size)


def _vagueness(gpu: Gpu) -> tuple[bool, bool]:
    """Rank a model's name before its capability's, and that before its generation's."""
    is_generation = gpu.facts is not None and gpu.facts.generation == gpu.model
    return is_generation, gpu.is_capability_only
