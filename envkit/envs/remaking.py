"""A recipe for an environment that exists: what `add` and `repair` start from."""

from dataclasses import replace

from envkit.envs.building import Recipe
from envkit.envs.module_plan import ModulePlan, with_cuda
from envkit.envs.module_python import python_of
from envkit.envs.record import EnvRecord
from envkit.locks.lock import Lock
from envkit.projects.wants import Project
from envkit.sites.modules import ModuleSystem


def recipe_of(record: EnvRecord, lock: Lock, project: Project) -> Recipe:
    recipe = Recipe(record, record.entry, project, lock, is_base_given=True)
    if not record.modules:
        return recipe
    system = ModuleSystem()
    loaded = system.load(record.modules.loaded)
    python = python_of(loaded, or_the_systems=True) if record.modules.framework else None
    plan = ModulePlan(
        system, record.modules.asked, loaded, python, record.entry if python else None
    )
    cuda = with_cuda(plan, record.entry, lambda build: True).cuda if record.modules.cuda else None
    return replace(
        recipe,
        libraries=tuple(loaded.added("LD_LIBRARY_PATH")),
        module_cuda=cuda.files if cuda else {},
        provided=python.packages if python else None,
    )
