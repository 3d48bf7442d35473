"""Estimate the space that a new environment takes, so that `create` can stop before it starts."""

import contextlib
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.verification import verification_of
from envkit.envs.image import IMAGE
from envkit.envs.record import EnvRecord
from envkit.locks.lock import stored_lock, without_cuda
from envkit.planning.plan import Plan
from envkit.sites.quota import quota_warning, quotas_at, require_room_on_prefix
from envkit.sites.storage import home_warning, purge_warning

# A rough guess for an entry that was never measured, such as a lab's own.
UNPACKED_PER_DOWNLOADED = 3.5
TYPICAL_DOWNLOAD = 2_500_000_000
TYPICAL_INODES = 50_000
# A build has its own copy of each small file, which a verification's count may lack.
INODES_WITH_COPIES = 1.25
# Libraries in the cache are hard-linked, which leaves small files and directories.
CACHED_BYTES = 300_000_000
MARGIN = 1.1
PACKED_PER_UNPACKED = 0.6
PACKED_INODES, TOOLS_BYTES = 100, 10_000_000
STAGED_TOOLS_BYTES, STAGED_TOOLS_INODES = 60_000_000, 1_500
OVERLAY_BYTES, OVERLAY_INODES = 500_000_000, 10_000


def estimate_disk(plan: Plan) -> tuple[int, int]:
    """Estimate the bytes and inodes that a plan needs on its prefix, caches included."""
    size, inodes = _unpacked(plan)
    if plan.is_packed:
        return int(size * PACKED_PER_UNPACKED) + TOOLS_BYTES, PACKED_INODES
    if _cached_mark(plan).exists() and not _has_parts_from_modules(plan):
        return min(size, int(CACHED_BYTES * MARGIN)), inodes // 2
    return size, inodes


def staging_for_plan(plan: Plan) -> tuple[int, int] | None:
    """Estimate the temporary bytes and inodes that a plan needs, if it is packed."""
    return _with_tools(*_unpacked(plan)) if plan.is_packed else None


def staging_for_record(record: EnvRecord) -> tuple[int, int] | None:
    """Estimate the temporary bytes and inodes that an environment's next build needs, if packed."""
    if not record.packed:
        return None
    if record.has_module_framework or record.has_module_cuda:
        return _with_tools(OVERLAY_BYTES, OVERLAY_INODES)
    size, inodes = _of_entry(record.entry)
    with contextlib.suppress(OSError):
        size = max(size, int((record.path / IMAGE).stat().st_size / PACKED_PER_UNPACKED))
    return _with_tools(size, inodes)


def _with_tools(size: int, inodes: int) -> tuple[int, int]:
    return size + STAGED_TOOLS_BYTES, inodes + STAGED_TOOLS_INODES


def _has_parts_from_modules(plan: Plan) -> bool:
    return bool(plan.modules and (plan.modules.cuda or plan.modules.framework))


def _unpacked(plan: Plan) -> tuple[int, int]:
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
    return _of_entry(plan.entry)


def _of_entry(entry: Entry) -> tuple[int, int]:
    if measured := verification_of(entry):
        size, inodes = measured.disk_bytes, int(measured.inodes * INODES_WITH_COPIES)
    else:
        lock = stored_lock(entry)
        download = lock.download_bytes if lock else TYPICAL_DOWNLOAD
        size, inodes = int(download * UNPACKED_PER_DOWNLOADED), TYPICAL_INODES
    return int(size * MARGIN), int(inodes * MARGIN)


def require_space(plan: Plan) -> None:
    """Raise if the prefix has too little space or too few inodes for a plan."""
    hint = "Free some with `envkit remove` and `envkit clean`, or choose another --prefix."
    size, inodes = estimate_disk(plan)
    if plan.bundle:
        size += plan.bundle.stat().st_size
    require_room_on_prefix(plan.prefix.path, size, inodes, hint, may_pack=not plan.is_packed)


def storage_warnings(plan: Plan) -> list[str]:
    """Warn of a prefix that is in the home by default, is purged, or is near its quota."""
    prefix = plan.prefix.path
    warnings = [
        purge_warning(prefix, plan.request.site),
        quota_warning(quotas_at(prefix), *estimate_disk(plan), may_pack=not plan.is_packed),
    ]
    if not plan.prefix.is_explicit:
        warnings.insert(0, home_warning(prefix))
    return [warning for warning in warnings if warning]


def note_cached(plan: Plan) -> None:
    """Mark a plan's packages as cached, which makes the next estimate for them smaller."""
    if _has_parts_from_modules(plan) or plan.is_packed:
        return
    _cached_mark(plan).parent.mkdir(parents=True, exist_ok=True)
    _cached_mark(plan).touch()


def _cached_mark(plan: Plan) -> Path:
    return plan.layout.cache / "complete" / f"{plan.entry.name}-{plan.python}"
