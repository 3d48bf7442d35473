"""A recipe from a record: what `add`, `repair` and `adopt` start from."""

import os
from dataclasses import replace

from msgspec import structs

from envkit.envs.building import Recipe
from envkit.envs.entering import entering, require_enterable
from envkit.envs.installed import describe_python
from envkit.envs.module_plan import ModulePlan, with_cuda
from envkit.envs.module_python import python_of
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock
from envkit.projects.wants import Project
from envkit.sites.modules import ModuleSystem


def recipe_of(record: EnvRecord, lock: Lock | None, project: Project) -> Recipe:
    recipe = Recipe(record, record.entry, project, lock, is_base_given=True)
    if record.modules:
        system = ModuleSystem()
        loaded = system.load(record.modules.loaded)
        recipe = replace(recipe, libraries=tuple(loaded.added("LD_LIBRARY_PATH")))
    if record.base:
        return _on_top_of(record.base, recipe)
    if not record.modules:
        return recipe
    python = python_of(loaded, or_the_systems=True) if record.modules.framework else None
    framework = record.entry if python else None
    plan = ModulePlan(system, record.modules.asked, loaded, python, framework)
    cuda = with_cuda(plan, record.entry, lambda build: True).cuda if record.modules.cuda else None
    provided = python.packages if python else None
    return replace(recipe, module_cuda=cuda.files if cuda else {}, provided=provided)


def _on_top_of(base: EnvRecord, recipe: Recipe) -> Recipe:
    python = describe_python(entering(require_enterable(base), ["python"]), os.environ)
    if python is None:
        raise EnvkitError(
            f"The Python of {base.path} does not start for you.",
            f"To see why: envkit doctor {base.path}",
        )
    stack = base.entry.stack and structs.replace(base.entry.stack, wheels=())
    return replace(recipe, entry=structs.replace(base.entry, stack=stack), provided=python.packages)
