"""Create, adopt, update or repair each of the lab's environments."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.envs import catalog
from envkit.envs.build import current_build
from envkit.envs.damage import quick_damage
from envkit.envs.home_copies import records_directory
from envkit.envs.pip_changes import find_pip_changes
from envkit.envs.record import EnvRecord
from envkit.envs.state import state_of
from envkit.errors import EnvkitError
from envkit.locks.names import name_of
from envkit.onboarding.journal import CreatedEnv, Journal
from envkit.onboarding.maintainer import has_packages_of
from envkit.onboarding.member import Member, PlannedEnv, Step
from envkit.onboarding.steps import storage
from envkit.planning.disk_estimate import estimate_disk
from envkit.planning.existing import Action, check_place, decide
from envkit.planning.plan import Plan
from envkit.progress import Progress, size_text
from envkit.system.files import is_same_place
from envkit.workflows.adopt import adopt, already_adopted, layer_on, shared_at
from envkit.workflows.create import create
from envkit.workflows.remove import belongings_in, remove
from envkit.workflows.repair import plan_repair, repair

MAX_PACKAGES_SHOWN = 8
NOT_ONBOARDED = "Onboarding did not make it. To have the lab's, first: envkit remove {}"


def steps(member: Member) -> Iterator[Step]:
    """Yield a step for each environment that is not as the lab file says."""
    planner, plans = member.planner, list[Plan]()
    if planner.outdated:
        member.warnings.append(
            f"The lab's lock is outdated for {', '.join(planner.outdated)}, so your versions may "
            "differ from others'. Tell its maintainer to run `envkit lab lock`."
        )
    for name in planner.lab.file.envs:
        if shared := planner.shared_path(name):
            yield from _shared_steps(member, name, shared)
        else:
            yield from _private_steps(member, name, plans)
    storage.check(member, plans)


def onboarded_env(journal: Journal, name: str) -> EnvRecord | None:
    """Return the environment of a name, if it is the one that onboarding made."""
    record, made = catalog.by_name(name), journal.envs.get(name)
    if record and made and made.created in (None, record.created):
        return record
    return None


def added_by_member(record: EnvRecord, made: CreatedEnv) -> list[str]:
    """List the member's own packages, and their own versions of the lab's."""
    added = [each for each in record.requested if made.created and each not in made.requested]
    with_pip = [
        each for each in find_pip_changes(current_build(record)).installed if each.is_requested
    ]
    return added + [each.dependency.requirement for each in with_pip]


def changes_by_member(record: EnvRecord, made: CreatedEnv) -> list[str]:
    """List the member's packages, edits and files, which would be lost with the environment."""
    own = belongings_in(record)
    return [*added_by_member(record, made), *own.files, *own.from_pip]


def _private_steps(member: Member, name: str, plans: list[Plan]) -> Iterator[Step]:
    """Create or update an environment that each member builds. Add its plan to `plans`."""
    planner, journal = member.planner, member.journal
    old, inputs = onboarded_env(journal, name), planner.digest(name)
    if old and journal.envs[name].inputs == inputs:
        yield from _repair_steps(member, old, old.entry)
        return
    plan = planner.plan(name, planner.prefix)
    if not old and _member_has_it(plan):
        record = catalog.find(name)
        yield from _repair_steps(member, record, record.entry)
        return
    lab_packages = set(map(name_of, plan.packages))
    added = added_by_member(old, journal.envs[name]) if old else []
    own = [each for each in added if name_of(each) not in lab_packages]
    summary = f"{'Update' if old else 'Create'} {name}: {plan.entry.name}"
    if 0 < len(plan.packages) <= MAX_PACKAGES_SHOWN:
        summary += f" with {', '.join(plan.packages)}"
    details = [*map(str, plan.project.changes), *(f"Keep your {each}" for each in own)]
    details += [f"Take the lab's version in place of your {x}" for x in added if x not in own]
    if old:
        if own:
            plan = planner.plan(name, planner.prefix, extras=own)
        plan = replace(plan, request=replace(plan.request, update=True, slim=old.slim))
        if plan.is_elsewhere_than(old):
            details.append(f"Move it from {old.prefix}")
    else:
        summary += f" (about {size_text(estimate_disk(plan)[0])})"
    plans.append(plan)
    member.environments.append(PlannedEnv(name, plan.entry, plan.path, is_changing=True))
    run = partial(
        _make_and_record, member, name, inputs, set(map(name_of, own)), partial(_create, plan, own)
    )
    yield Step(f"env.{name}", summary, run, "\n".join(details))


def _create(plan: Plan, own: list[str], progress: Progress) -> EnvRecord:
    try:
        return create(plan, progress, link_keras=False).record
    except EnvkitError as error:
        if not own:
            raise
        yours = f"You added {', '.join(own)} yourself. To start from the lab's alone, first: "
        hint = f"{error.hint} {yours}envkit remove {plan.name}"
        raise EnvkitError(error.message, hint, error.detail) from error


def _member_has_it(plan: Plan) -> bool:
    """Tell whether the member's own environment of that name has all that the lab asks for."""
    check_place(plan)
    try:
        return decide(plan).action == Action.KEEP
    except EnvkitError as error:
        raise EnvkitError(error.message, NOT_ONBOARDED.format(plan.name)) from error


def _shared_steps(member: Member, name: str, path: Path) -> Iterator[Step]:
    """Adopt an environment that the maintainer builds for everybody."""
    base, old = shared_at(path), onboarded_env(member.journal, name)
    if (lock := member.planner.lock(name)) and not has_packages_of(base, lock):
        member.warnings.append(
            f"{path} is not as the lab's lock says. `envkit lab build` updates it."
        )
    layer = layer_on(base, name, member.planner.prefix)
    is_other = old and (not old.base or not is_same_place(old.base.path, path))
    if old and is_other and not changes_by_member(old, member.journal.envs[name]):
        yield Step(f"remove.{name}", f"Remove your copy of {name}", partial(remove, old))
    elif old and is_other:
        member.warnings.append(
            f"The lab now shares {name}. Yours stays, as you changed it. To have the lab's beside "
            f"it: envkit adopt {shlex.quote(str(path))} --name {name}-lab"
        )
        yield from _repair_steps(member, old, old.entry)
        return
    elif known := _existing_layer(layer):
        yield from _repair_steps(member, known, base.entry)
        return
    member.environments.append(PlannedEnv(name, base.entry, layer.path, is_changing=True))
    make = partial(adopt, layer, member.planner.site, link_keras=False)
    run = partial(_make_and_record, member, name, "shared", set(), make)
    yield Step(f"env.{name}", f"Adopt {name}, the lab's {base.entry.name} at {path}", run)


def _existing_layer(layer: EnvRecord) -> EnvRecord | None:
    try:
        return already_adopted(layer)
    except EnvkitError as error:
        raise EnvkitError(error.message, NOT_ONBOARDED.format(layer.name)) from error


def _repair_steps(member: Member, record: EnvRecord, entry: Entry) -> Iterator[Step]:
    """Keep an existing environment, and repair it if it has lost files or its base."""
    is_whole = state_of(record) == "ready" and not quick_damage(record).missing
    member.environments.append(PlannedEnv(record.name, entry, record.path, not is_whole))

    def run(progress: Progress) -> None:
        repair(plan_repair(record), progress, site=member.planner.site)

    if record.has_lost_its_base:
        yield Step(f"env.{record.name}", f"Move {record.name} to the lab's new {entry.name}", run)
    elif not is_whole:
        yield Step(f"env.{record.name}", f"Repair {record.name}, which has lost files", run)


def _make_and_record(
    member: Member,
    name: str,
    inputs: str,
    members_own: set[str],
    make: Callable[[Progress], EnvRecord],
    progress: Progress,
) -> None:
    """Create or adopt an environment, recording it in the journal before and after."""
    journal, layout = member.journal, member.layout
    if not onboarded_env(journal, name):
        journal.envs[name] = CreatedEnv()
    journal.record_directories(
        records_directory(), layout.envs, layout.builds, layout.cache, layout.keras
    )
    try:
        record = make(progress)
    except BaseException:
        # Or one that the member makes under that name would be taken for this one.
        if not catalog.by_name(name):
            del journal.envs[name]
            journal.save()
        raise
    requested = tuple(each for each in record.requested if name_of(each) not in members_own)
    journal.envs[name] = CreatedEnv(record.created, inputs, requested)
    journal.save()
