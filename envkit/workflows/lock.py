"""Resolve a plan into a lock that makes the same environment on any account."""

from dataclasses import replace

from msgspec import structs

from envkit.builder.pipeline import resolve
from envkit.builder.prefix_lock import locked_for_building
from envkit.builder.spec import spec_from_plan
from envkit.envs.record import with_origin
from envkit.locks.lock import Lock
from envkit.planning.disk_estimate import staging_for_plan
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.sites.storage import require_writable


def lock_for(plan: Plan, earlier: Lock | None, progress: Progress) -> Lock:
    """Resolve a plan, keeping the versions of an earlier lock where they still fit."""
    require_writable(plan.layout.builds, "Resolving needs a --prefix of your own.")
    with locked_for_building(plan.layout, progress, staging_for_plan(plan)) as workspace:
        spec = spec_from_plan(plan, workspace, progress, is_shared=plan.request.shared)
        if earlier and spec.base_lock and not plan.lock and not plan.project.is_empty:
            planned = (plan.selection.matrix_entry.name, plan.python)
            if (earlier.entry, earlier.python) == planned:
                spec = replace(spec, base_lock=structs.replace(spec.base_lock, pypi=earlier.pypi))
        return with_origin(spec.record, resolve(spec, workspace, progress))
