"""Estimate the space that a new environment takes, so that `create` can stop before it starts."""

from pathlib import Path

from envkit.compat.verification import verification_of
from envkit.locks.lock import stored_lock, without_cuda
from envkit.planning.plan import Plan
from envkit.sites.quota import quota_room, quota_warning
from envkit.sites.storage import home_warning, purge_warning, require_room

# A rough guess for an entry that was never measured, such as a lab's own.
UNPACKED_PER_DOWNLOADED = 3.5
TYPICAL_DOWNLOAD = 2_500_000_000
TYPICAL_INODES = 50_000
# A build has its own copy of each small file, which a verification's count may lack.
INODES_WITH_COPIES = 1.25
# Libraries in the cache are hard-linked, which leaves small files and directories.
CACHED_BYTES = 300_000_000
MARGIN = 1.1
OVERLAY_BYTES, OVERLAY_INODES = 500_000_000, 10_000


def estimate_disk(plan: Plan) -> tuple[int, int]:
    """Estimate the bytes and inodes that a plan needs, caches included."""
    if plan.modules and plan.modules.framework:
        return OVERLAY_BYTES, OVERLAY_INODES
    if plan.modules and plan.modules.cuda:
        lock = stored_lock(plan.selection.matrix_entry)
        download = (
            without_cuda(lock, plan.selection.matrix_entry, ()).download_bytes
            if lock
            else OVERLAY_BYTES
        )
        return int(download * UNPACKED_PER_DOWNLOADED * MARGIN), TYPICAL_INODES
    if measured := verification_of(plan.entry):
        size, inodes = measured.disk_bytes, int(measured.inodes * INODES_WITH_COPIES)
    else:
        lock = stored_lock(plan.entry)
        download = lock.download_bytes if lock else TYPICAL_DOWNLOAD
        size, inodes = int(download * UNPACKED_PER_DOWNLOADED), TYPICAL_INODES
    if _cached_mark(plan).exists():
        size, inodes = min(size, CACHED_BYTES), inodes // 2
    return int(size * MARGIN), int(inodes * MARGIN)


def require_space(plan: Plan) -> None:
    """Raise if the prefix has too little space or too few inodes for a plan."""
    hint = "Free some with `envkit remove` and `envkit clean`, or choose another --prefix."
    size, inodes = estimate_disk(plan)
    if plan.bundle:
        size += plan.bundle.stat().st_size
    require_room(plan.prefix.path, size, inodes, hint)


def storage_warnings(plan: Plan) -> list[str]:
    """Warn of a prefix that is in the home by default, is purged, or is near its quota."""
    prefix = plan.prefix.path
    warnings = [
        purge_warning(prefix, plan.request.site),
        quota_warning(quota_room(prefix), *estimate_disk(plan)),
    ]
    if not plan.prefix.is_explicit:
        warnings.insert(0, home_warning(prefix))
    return [warning for warning in warnings if warning]


def note_cached(plan: Plan) -> None:
    """Mark a plan's packages as cached, which makes the next estimate for them smaller."""
    if plan.modules and (plan.modules.cuda or plan.modules.framework):
        return
    _cached_mark(plan).parent.mkdir(parents=True, exist_ok=True)
    _cached_mark(plan).touch()


def _cached_mark(plan: Plan) -> Path:
    return plan.layout.cache / "complete" / f"{plan.entry.name}-{plan.python}"
