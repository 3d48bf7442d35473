"""Locks that make the same environment on another account."""

from dataclasses import replace

import msgspec
from msgspec import structs

from envkit.envs.building import resolve
from envkit.envs.create import recipe_for
from envkit.envs.plan import Plan
from envkit.envs.record import EnvRecord
from envkit.envs.workshop import workshop
from envkit.locks.lock import Lock, Origin
from envkit.progress import Progress
from envkit.sites.storage import require_writable


def with_origin(record: EnvRecord, lock: Lock) -> Lock:
    origin = Origin(
        kind=record.kind,
        modules=record.modules.asked if record.modules else (),
        has_module_cuda=record.has_module_cuda,
        has_module_framework=record.has_module_framework,
        entry=msgspec.json.encode(record.entry).decode(),
    )
    return structs.replace(lock, origin=origin)


def lock_for(plan: Plan, earlier: Lock | None, progress: Progress) -> Lock:
    """Resolve, and install nothing but Python. The versions of `earlier` stay where they fit."""
    recipe = recipe_for(plan, None, progress)
    if earlier and recipe.base and not plan.lock and plan.project.wants:
        is_alike = (earlier.entry, earlier.python) == (plan.entry.name, plan.python)
        preferred = earlier.pypi if is_alike else recipe.base.pypi
        recipe = replace(recipe, base=structs.replace(recipe.base, pypi=preferred))
    require_writable(plan.layout.builds, "Resolving needs a --prefix of your own.")
    with workshop(plan.layout, progress) as workspace:
        return with_origin(recipe.record, resolve(recipe, workspace, progress))
