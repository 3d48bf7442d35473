"""Filter the matrix for a listing, and summarise an entry as a table row."""

from collections.abc import Sequence
from dataclasses import dataclass

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, capability_text
from envkit.compat.matrix import Matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.platforms import ARM
from envkit.compat.releases import is_shipped
from envkit.compat.verdict import Level, Target, best_native, judge
from envkit.compat.versions import agree, numbers, parse_version, series

COLUMNS = ("Entry", "Version", "Python", "CUDA", "cuDNN", "Driver", "GPUs")


@dataclass(frozen=True)
class ListedEntry:
    """Pair an entry with its verdict, which is None if no GPU or driver was named."""

    entry: Entry
    level: Level | None


def list_entries(
    matrix: Matrix, target: Target, *, cuda: str | None, python: str | None, include_failing: bool
) -> list[ListedEntry]:
    """List the entries that match the filters and run on the target.

    A target with a GPU or a driver also excludes CPU entries, unless `include_failing` is set.
    """
    listed = []
    for entry in _matching_versions(matrix.entries, cuda, python):
        level = judge(entry, target).level
        is_cpu_entry_on_gpu = target.has_gpu_or_driver and not entry.is_gpu
        if include_failing or (level != Level.FAILS and not is_cpu_entry_on_gpu):
            listed.append(ListedEntry(entry, level if target.has_gpu_or_driver else None))
    return listed


def landmarks(entries: Sequence[Entry]) -> list[Entry]:
    """Pick the entries that fit on a screen: those after which some GPU or driver is dropped."""
    last = {}
    for entry in entries:
        if not is_shipped(entry):
            last[entry.name] = entry
        elif entry.stack and entry.is_installable and not entry.conda_build:
            major, oldest_gpu = numbers(entry.stack.cuda)[0], native_capabilities(entry)[0]
            last[f"{entry.framework.short} {major} {oldest_gpu}"] = entry
    return [entry for entry in entries if entry in last.values()]


def series_by_framework(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Map each shipped framework's short name to its minor releases, oldest first."""
    releases: dict[str, list[str]] = {}
    for entry in filter(is_shipped, entries):
        releases.setdefault(entry.framework.short, []).append(series(entry.version))
    return releases


def _matching_versions(
    entries: Sequence[Entry], cuda: str | None, python: str | None
) -> Sequence[Entry]:
    if cuda is not None:
        version = parse_version(cuda, "CUDA", "11.2 or 11")
        entries = [entry for entry in entries if _has_cuda(entry, version)]
    if python is not None:
        version = parse_version(python, "Python", "3.8")
        entries = [
            entry for entry in entries if any(agree(each, version) for each in entry.pythons)
        ]
    return entries


def _has_cuda(entry: Entry, version: str) -> bool:
    """Tell whether the entry was compiled against that CUDA, or is installed with it."""
    if not entry.code or not entry.stack:
        return False
    return agree(entry.code.cuda, version) or agree(entry.stack.cuda, version)


def oldest_driver(entry: Entry) -> str | None:
    """Return the oldest driver that runs the entry's CUDA, or None for a CPU entry."""
    if entry.stack and (drivers := nvidia().drivers_for(entry.stack.cuda)):
        return drivers[0]
    return None


def native_capabilities(entry: Entry) -> list[str]:
    """List the capabilities, on its platform, that the wheel and its cuDNN have native code for."""
    if not entry.code or not entry.stack:
        return []
    gpus = map(Gpu.from_capability, nvidia().capability)
    present = (gpu for gpu in gpus if entry.platform == ARM or not gpu.has_arm_host)
    architectures = [gpu.architecture for gpu in present if gpu.architecture]
    return [
        capability_text(each)
        for each in sorted(architectures)
        if best_native(entry.code.native, each) and best_native(entry.stack.cudnn_native, each)
    ]


def table_row(entry: Entry) -> list[str]:
    """Format the entry's facts as one cell for each of `COLUMNS`."""
    cuda = cudnn = ""
    if entry.stack:
        cuda, cudnn = entry.stack.cuda, entry.stack.cudnn
    cells = [
        entry.name,
        entry.version,
        _range_text(list(entry.pythons)),
        cuda,
        cudnn,
        (oldest_driver(entry) or "").split(".")[0],
        _range_text(native_capabilities(entry)),
    ]
    return [cell or "-" for cell in cells]


def _range_text(values: list[str]) -> str:
    return "-".join(dict.fromkeys(values[:1] + values[-1:]))
