"""Locks that make the same environment on another account."""

from dataclasses import replace

from msgspec import structs

from envkit.builder.pipeline import resolve
from envkit.builder.prefix_lock import locked_prefix
from envkit.envs.record import with_origin
from envkit.locks.lock import Lock
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.sites.storage import require_writable
from envkit.workflows.create import spec_from_plan


def lock_for(plan: Plan, earlier: Lock | None, progress: Progress) -> Lock:
    """Resolve, and install nothing but Python. The versions of `earlier` stay where they fit."""
    spec = spec_from_plan(plan, None, progress)
    if earlier and spec.base and not plan.lock and plan.project.dependencies:
        is_alike = (earlier.entry, earlier.python) == (plan.matrix_entry.name, plan.python)
        preferred = earlier.pypi if is_alike else spec.base.pypi
        spec = replace(spec, base=structs.replace(spec.base, pypi=preferred))
    require_writable(plan.layout.builds, "Resolving needs a --prefix of your own.")
    with locked_prefix(plan.layout, progress) as workspace:
        return with_origin(spec.record, resolve(spec, workspace, progress))
