"""Build an environment, prove it, and only then let it exist."""

import copy
import datetime
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from envkit.builder.pipeline import BuildSpec, Built, build
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.envs.kinds import KINDS, kind_of
from envkit.envs.manifest import quick_damage
from envkit.envs.permissions import GroupAccess, compat_key, prepare_prefix
from envkit.envs.record import FORMAT_VERSION, EnvRecord, save_record_or_warn
from envkit.envs.user_files import save_edits, user_files
from envkit.inspection.interpreters import find_interpreter
from envkit.locks.lock import stored_lock
from envkit.planning.disk_estimate import note_cached, require_space
from envkit.planning.existing import is_already_done, predecessor
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.system.files import link_relatively
from envkit.workflows.remove import remove_files


@dataclass(frozen=True)
class Created:
    record: EnvRecord
    built: Built | None
    """None if the environment was there already."""


def create(plan: Plan, progress: Progress) -> Created:
    old = predecessor(plan)
    if is_already_done(plan, old) and old:
        save_record_or_warn(old, progress)
        return Created(old, None)
    require_writable_prefix(
        plan.layout, "Choose a --prefix of your own, on scratch or group storage."
    )
    require_space(plan)
    if _is_shared(plan, old):
        prepare_prefix(plan.layout, progress)
    with locked_prefix(plan.layout, progress) as workspace:
        # Another envkit may have made it while this one waited.
        old = predecessor(plan)
        if is_already_done(plan, old) and old:
            save_record_or_warn(old, progress)
            return Created(old, None)
        built = _build(plan, old, workspace, progress)
        save_record_or_warn(built.record, progress)
    if old and (old.shared or plan.request.update) and plan.is_elsewhere_than(old):
        progress.warn(f"The old one stays, for jobs. When none uses it: envkit remove {old.path}")
    elif old and plan.is_elsewhere_than(old):
        remove_files(old, progress)
    return Created(built.record, built)


def _is_shared(plan: Plan, old: EnvRecord | None) -> bool:
    return plan.request.shared or bool(old and old.shared and not plan.is_elsewhere_than(old))


def _build(plan: Plan, old: EnvRecord | None, workspace: Workspace, progress: Progress) -> Built:
    spec = spec_from_plan(plan, old, progress)
    if old and plan.request.update:
        damage = quick_damage(old)
        if saved := save_edits(old, damage.altered, plan.layout):
            progress.warn(f"Edits to its packages' files are not carried over. Copies: {saved}")
        # Once a package's list of files is gone, they cannot be told from the user's.
        packages = str(kind_of(old).site_packages(Path(), old.python))
        is_unsure = any(".dist-info" in file or "conda-meta" in file for file in damage.missing)
        kept = [f for f in user_files(old) if not (is_unsure and f.is_relative_to(packages))]
        spec = replace(spec, predecessor=old.path.resolve(), kept=kept)
    built = build(spec, workspace, progress)
    if not plan.request.slim:
        note_cached(plan)
    # The place was free when the build began, which was minutes ago.
    predecessor(plan)
    if replaced := plan.layout.build_of(plan.name):
        is_kept = plan.request.update or built.record.shared
        (plan.layout.retire if is_kept else plan.layout.mark_disposable)(replaced)
    link_relatively(plan.path, built.directory)
    return built


def spec_from_plan(plan: Plan, old: EnvRecord | None, progress: Progress) -> BuildSpec:
    modules, is_shared = plan.modules, _is_shared(plan, old)
    interpreter = modules.interpreter if modules else None
    if not interpreter and KINDS[plan.kind].can_use_machine_python:
        access = GroupAccess.of(plan.prefix.path) if is_shared else None
        interpreter = find_interpreter(plan.python, access)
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
        entry=msgspec.structs.replace(plan.entry, locks=""),
        modules=modules.use if modules else None,
    )
    python = modules.python if modules else None
    provided = python.packages if modules and python and modules.framework else None
    return BuildSpec(
        record=msgspec.structs.replace(record, shared=compat_key(record)) if is_shared else record,
        entry=plan.matrix_entry,
        project=copy.deepcopy(plan.project),
        base=plan.lock or (stored_lock(plan.matrix_entry) if provided is None else None),
        is_base_given=plan.lock is not None,
        bundle=plan.bundle,
        libraries=tuple(modules.loaded.added("LD_LIBRARY_PATH")) if modules and python else (),
        module_cuda=modules.cuda.files if modules and modules.cuda else {},
        provided=provided,
        strict=plan.request.strict,
        thorough=plan.request.force,
    )
