"""Build an environment, prove it, and only then let it exist."""

import copy
import datetime
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from envkit.envs.building import Built, Recipe, build
from envkit.envs.carrying import own_files, save_edits
from envkit.envs.existing import is_already_done, predecessor
from envkit.envs.footprint import note_cached, require_space
from envkit.envs.interpreters import find_interpreter
from envkit.envs.kinds import KINDS, kind_of
from envkit.envs.plan import Plan
from envkit.envs.record import FORMAT_VERSION, EnvRecord, remember_or_warn
from envkit.envs.remove import remove_files
from envkit.envs.sharing import Audience, fit_key, prepare_prefix
from envkit.envs.verifying import quick_damage
from envkit.envs.workshop import require_workable, workshop
from envkit.locks.lock import stored_lock
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.system.files import link_relatively


@dataclass(frozen=True)
class Created:
    record: EnvRecord
    built: Built | None
    """None if the environment was there already."""


def create(plan: Plan, progress: Progress) -> Created:
    old = predecessor(plan)
    if is_already_done(plan, old) and old:
        remember_or_warn(old, progress)
        return Created(old, None)
    require_workable(plan.layout, "Choose a --prefix of your own, on scratch or group storage.")
    require_space(plan)
    if _is_shared(plan, old):
        prepare_prefix(plan.layout, progress)
    with workshop(plan.layout, progress) as workspace:
        # Another envkit may have made it while this one waited.
        old = predecessor(plan)
        if is_already_done(plan, old) and old:
            remember_or_warn(old, progress)
            return Created(old, None)
        built = _build(plan, old, workspace, progress)
        remember_or_warn(built.record, progress)
    if old and (old.shared or plan.request.update) and plan.is_elsewhere_than(old):
        progress.warn(f"The old one stays, for jobs. When none uses it: envkit remove {old.path}")
    elif old and plan.is_elsewhere_than(old):
        remove_files(old, progress)
    return Created(built.record, built)


def _is_shared(plan: Plan, old: EnvRecord | None) -> bool:
    return plan.request.shared or bool(old and old.shared and not plan.is_elsewhere_than(old))


def _build(plan: Plan, old: EnvRecord | None, workspace: Workspace, progress: Progress) -> Built:
    recipe = recipe_for(plan, old, progress)
    if old and plan.request.update:
        damage = quick_damage(old)
        if saved := save_edits(old, damage.altered, plan.layout):
            progress.warn(f"Edits to its packages' files are not carried over. Copies: {saved}")
        # Once a package's list of files is gone, they cannot be told from the user's.
        packages = str(kind_of(old).site_packages(Path(), old.python))
        is_unsure = any(".dist-info" in file or "conda-meta" in file for file in damage.missing)
        kept = [f for f in own_files(old) if not (is_unsure and f.is_relative_to(packages))]
        recipe = replace(recipe, predecessor=old.path.resolve(), kept=kept)
    built = build(recipe, workspace, progress)
    if not plan.request.slim:
        note_cached(plan)
    # The place was free when the build began, which was minutes ago.
    predecessor(plan)
    if replaced := plan.layout.build_of(plan.name):
        is_kept = plan.request.update or built.record.shared
        (plan.layout.retire if is_kept else plan.layout.mark_disposable)(replaced)
    link_relatively(plan.path, built.folder)
    return built


def recipe_for(plan: Plan, old: EnvRecord | None, progress: Progress) -> Recipe:
    modules, is_shared = plan.modules, _is_shared(plan, old)
    interpreter = modules.interpreter if modules else None
    if not interpreter and KINDS[plan.kind].can_use_machine_python:
        audience = Audience.of(plan.prefix.path) if is_shared else None
        interpreter = find_interpreter(plan.python, audience)
    if interpreter:
        progress.say(f"Using this machine's Python {plan.python}: {interpreter}")
    record = EnvRecord(
        # An older envkit can read all others.
        version=FORMAT_VERSION if is_shared or plan.request.slim else 1,
        name=plan.name,
        kind=plan.kind,
        prefix=str(plan.prefix.path),
        created=datetime.datetime.now(datetime.UTC),
        python=plan.python,
        interpreter=str(interpreter) if interpreter else None,
        requested=plan.packages,
        planned=plan.wishes,
        slim=plan.request.slim,
        entry=msgspec.structs.replace(plan.build, locks=""),
        modules=modules.use if modules else None,
    )
    python = modules.python if modules else None
    provided = python.packages if modules and python and modules.framework else None
    return Recipe(
        record=msgspec.structs.replace(record, shared=fit_key(record)) if is_shared else record,
        entry=plan.entry,
        project=copy.deepcopy(plan.project),
        base=plan.lock or (stored_lock(plan.entry) if provided is None else None),
        is_base_given=plan.lock is not None,
        bundle=plan.bundle,
        libraries=tuple(modules.loaded.added("LD_LIBRARY_PATH")) if modules and python else (),
        module_cuda=modules.cuda.files if modules and modules.cuda else {},
        provided=provided,
        strict=plan.request.strict,
        thorough=plan.request.force,
    )
