"""An entry's facts in a few characters, for tables."""

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, architecture_of, capability_text
from envkit.compat.nvidia import nvidia
from envkit.compat.verdict import best_native

COLUMNS = ("Entry", "Version", "Python", "CUDA", "cuDNN", "Driver", "GPUs")


def oldest_driver(entry: Entry) -> str | None:
    drivers = entry.stack and nvidia().drivers_for(entry.stack.cuda)
    return drivers[0] if drivers else None


def native_capabilities(entry: Entry) -> list[str]:
    """List those of x86_64 nodes' GPUs for which both the wheel and its cuDNN have native code."""
    if not entry.code or not entry.stack:
        return []
    gpus = (Gpu(capability, architecture_of(capability)) for capability in nvidia().capability)
    real = sorted(gpu.architecture for gpu in gpus if gpu.architecture and not gpu.has_arm_host)
    both = (entry.code.native, entry.stack.cudnn_native)
    return [capability_text(each) for each in real if all(best_native(n, each) for n in both)]


def table_row(entry: Entry) -> list[str]:
    stack = entry.stack
    cells = [
        entry.name,
        entry.version,
        _span(list(entry.pythons)),
        stack and stack.cuda,
        stack and stack.cudnn,
        (oldest_driver(entry) or "").split(".")[0],
        _span(native_capabilities(entry)),
    ]
    return [str(cell or "-") for cell in cells]


def _span(values: list[str]) -> str:
    return "-".join(dict.fromkeys(values[:1] + values[-1:]))
