"""Read the caps that a login node puts on a user's memory and threads."""

import ctypes
import resource

# glibc reserves 64 MB of address space for each thread's heap, up to eight heaps a core.
FEW_HEAPS = {"MALLOC_ARENA_MAX": "2"}
_M_ARENA_MAX = -8


def keep_few_heaps() -> None:
    """Do for this process what FEW_HEAPS does for a child. Call it before starting threads."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, int(FEW_HEAPS["MALLOC_ARENA_MAX"]))


def thread_cap() -> int | None:
    """Return `ulimit -u`, which counts every thread of every process of the user."""
    return _soft_limit(resource.RLIMIT_NPROC)


def address_space_cap() -> int | None:
    """Return `ulimit -v` in bytes. It counts mapped libraries too, whether or not they are read."""
    return _soft_limit(resource.RLIMIT_AS)


def tight_caps() -> list[str]:
    """Describe each cap that a framework could run into."""
    caps = []
    if size := address_space_cap():
        caps.append(f"{size / 1e9:.1f} GB of address space (ulimit -v)")
    # Every system has some cap, usually in the tens of thousands.
    if (threads := thread_cap()) and threads <= 4096:
        caps.append(f"{threads} processes and threads (ulimit -u)")
    return caps


def caps_advice() -> str:
    """Say what to do about a program that ran out of memory or threads, naming the caps."""
    cause = "This node may cap your memory or threads."
    if caps := tight_caps():
        cause = f"This node caps you at {' and '.join(caps)}."
    return f"{cause} Close your other programs on it, or run the command in an interactive job."


def _soft_limit(kind: int) -> int | None:
    soft, _ = resource.getrlimit(kind)
    return None if soft == resource.RLIM_INFINITY else soft
