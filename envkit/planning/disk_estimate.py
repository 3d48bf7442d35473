"""How much room a new environment takes, so that `create` can stop before it starts."""

from pathlib import Path

from envkit.compat.verification import verification_of
from envkit.locks.lock import stored_lock, without_cuda
from envkit.planning.plan import Plan
from envkit.sites.storage import require_room

# A rough guess for an entry that was never measured, such as a lab's own.
UNPACKED_PER_DOWNLOADED = 3.5
TYPICAL_DOWNLOAD = 2_500_000_000
TYPICAL_INODES = 50_000
# Files in the cache are hard-linked, which leaves bytecode and folders.
CACHED_BYTES = 300_000_000
MARGIN = 1.1
OVERLAY_BYTES, OVERLAY_INODES = 500_000_000, 10_000


def needed(plan: Plan) -> tuple[int, int]:
    """Bytes and inodes, caches included."""
    if plan.modules and plan.modules.framework:
        return OVERLAY_BYTES, OVERLAY_INODES
    if plan.modules and plan.modules.cuda:
        lock = stored_lock(plan.matrix_entry)
        download = (
            without_cuda(lock, plan.matrix_entry, ()).download_bytes if lock else OVERLAY_BYTES
        )
        return int(download * UNPACKED_PER_DOWNLOADED * MARGIN), TYPICAL_INODES
    if measured := verification_of(plan.entry):
        size, inodes = measured.disk_bytes, measured.inodes
    else:
        lock = stored_lock(plan.entry)
        download = lock.download_bytes if lock else TYPICAL_DOWNLOAD
        size, inodes = int(download * UNPACKED_PER_DOWNLOADED), TYPICAL_INODES
    if _cached_mark(plan).exists():
        size, inodes = min(size, CACHED_BYTES), inodes // 2
    return int(size * MARGIN), int(inodes * MARGIN)


def require_space(plan: Plan) -> None:
    hint = "Free some with `envkit remove` and `envkit clean`, or choose another --prefix."
    size, inodes = needed(plan)
    unpacked = plan.bundle.stat().st_size if plan.bundle else 0
    require_room(plan.prefix.path, size + unpacked, inodes, hint)


def note_cached(plan: Plan) -> None:
    if plan.modules and (plan.modules.cuda or plan.modules.framework):
        return
    _cached_mark(plan).parent.mkdir(parents=True, exist_ok=True)
    _cached_mark(plan).touch()


def _cached_mark(plan: Plan) -> Path:
    return plan.layout.cache / "complete" / f"{plan.entry.name}-{plan.python}"
