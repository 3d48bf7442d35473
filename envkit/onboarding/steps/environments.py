"""Create, adopt, update or repair each of the lab's environments."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.envs import catalog
from envkit.envs.manifest import quick_damage
from envkit.envs.pip_installed import pip_installed_packages
from envkit.envs.record import EnvRecord, lock_of_record, records_directory
from envkit.envs.user_files import user_files
from envkit.errors import EnvkitError
from envkit.jobs.dask import configure
from envkit.locks.requests import name_of
from envkit.onboarding.journal import Journal, Made
from envkit.onboarding.maintainer import has_packages_of
from envkit.onboarding.member import Member, Prospect, Step
from envkit.onboarding.steps import storage
from envkit.planning.disk_estimate import needed
from envkit.planning.existing import is_already_done, predecessor
from envkit.planning.plan import Plan
from envkit.progress import Progress, size_text
from envkit.sites.schedulers.job import JobOptions
from envkit.system.files import is_same_place
from envkit.workflows import adopt as adopting
from envkit.workflows.create import create
from envkit.workflows.remove import remove
from envkit.workflows.repair import damage_of, repair

NOT_OURS = "Onboarding did not make it. To have the lab's, first: envkit remove {}"


def steps(member: Member) -> Iterator[Step]:
    planner, plans = member.planner, list[Plan]()
    if planner.outdated:
        member.warnings.append(
            f"The lab's lock is outdated for {', '.join(planner.outdated)}, so your versions may "
            "differ from others'. Tell its maintainer to run `envkit lab lock`."
        )
    for name in planner.lab.file.envs:
        shared = planner.shared_path(name)
        yield from _shared(member, name, shared) if shared else _own(member, name, plans)
    storage.check(member, plans)


def made_by(journal: Journal, name: str) -> EnvRecord | None:
    record, made = catalog.by_name(name), journal.envs.get(name)
    return record if record and made and made.created in (None, record.created) else None


def additions_to(record: EnvRecord, made: Made) -> list[str]:
    """The member's own packages, and their own versions of the lab's."""
    added = [each for each in record.requested if made.created and each not in made.requested]
    with_pip = (p for p in pip_installed_packages(record, lock_of_record(record)) if p.is_requested)
    return added + [each.dependency.requirement if each.origin else each.name for each in with_pip]


def members_changes(record: EnvRecord, made: Made) -> list[str]:
    """Whatever would be lost with the environment."""
    if record.state == "purged":
        return additions_to(record, made)
    edited = quick_damage(record).altered
    return [*additions_to(record, made), *edited, *map(str, user_files(record))]


def _own(member: Member, name: str, plans: list[Plan]) -> Iterator[Step]:
    planner, journal = member.planner, member.journal
    old, inputs = made_by(journal, name), planner.digest(name)
    if old and journal.envs[name].inputs == inputs:
        yield from _kept(member, old, old.entry)
        return
    plan = planner.plan(name, planner.prefix)
    if not old and _is_the_members(plan):
        record = catalog.find(name)
        yield from _kept(member, record, record.entry)
        return
    labs, extras = (
        set(map(name_of, plan.packages)),
        additions_to(old, journal.envs[name]) if old else [],
    )
    own = [each for each in extras if name_of(each) not in labs]
    summary = f"{'Update' if old else 'Create'} {name}: {plan.entry.name}"
    summary += f" with {', '.join(plan.packages)}" * (0 < len(plan.packages) < 9)
    details = [*map(str, plan.project.changes), *(f"Keep your {each}" for each in own)]
    details += [f"Take the lab's version in place of your {x}" for x in extras if x not in own]
    if old:
        plan = planner.plan(name, planner.prefix, extras=own) if own else plan
        plan = replace(plan, request=replace(plan.request, update=True, slim=old.slim))
        details += [f"Move it from {old.prefix}"] * plan.is_elsewhere_than(old)
    else:
        summary += f" (about {size_text(needed(plan)[0])})"
    plans.append(plan)
    member.prospects.append(Prospect(name, plan.entry, plan.path, is_changing=True))
    run = partial(_make, member, name, inputs, set(map(name_of, own)), partial(_create, plan, own))
    yield Step(f"env.{name}", summary, run, "\n".join(details))


def _create(plan: Plan, own: list[str], progress: Progress) -> EnvRecord:
    try:
        return create(plan, progress).record
    except EnvkitError as error:
        if not own:
            raise
        yours = f"You added {', '.join(own)} yourself. To start from the lab's alone, first: "
        hint = f"{error.hint} {yours}envkit remove {plan.name}"
        raise EnvkitError(error.message, hint, error.detail) from error


def _is_the_members(plan: Plan) -> bool:
    """One of that name that has all that the lab asks for will do."""
    old = predecessor(plan)
    try:
        return is_already_done(plan, old)
    except EnvkitError as error:
        raise EnvkitError(error.message, NOT_OURS.format(plan.name)) from error


def _shared(member: Member, name: str, path: Path) -> Iterator[Step]:
    base, old = adopting.shared_at(path), made_by(member.journal, name)
    if (lock := member.planner.lock(name)) and not has_packages_of(base, lock):
        member.warnings.append(
            f"{path} is not as the lab's lock says. `envkit lab build` updates it."
        )
    layer = adopting.layer_on(base, name, member.planner.prefix)
    is_other = old and (not old.base or not is_same_place(old.base.path, path))
    if old and is_other and not members_changes(old, member.journal.envs[name]):
        yield Step(f"remove.{name}", f"Remove your copy of {name}", partial(remove, old))
    elif old and is_other:
        member.warnings.append(
            f"The lab now shares {name}. Yours stays, as you changed it. To have the lab's beside "
            f"it: envkit adopt {shlex.quote(str(path))} --name {name}-lab"
        )
        yield from _kept(member, old, old.entry)
        return
    elif known := _adopted(layer):
        yield from _kept(member, known, base.entry)
        return
    member.prospects.append(Prospect(name, base.entry, layer.path, is_changing=True))
    run = partial(_make, member, name, "shared", set(), partial(adopting.adopt, layer))
    yield Step(f"env.{name}", f"Adopt {name}, the lab's {base.entry.name} at {path}", run)


def _adopted(layer: EnvRecord) -> EnvRecord | None:
    try:
        return adopting.already_adopted(layer)
    except EnvkitError as error:
        raise EnvkitError(error.message, NOT_OURS.format(layer.name)) from error


def _kept(member: Member, record: EnvRecord, entry: Entry) -> Iterator[Step]:
    is_whole = record.state == "ready" and not quick_damage(record).missing
    member.prospects.append(Prospect(record.name, entry, record.path, not is_whole))

    def run(progress: Progress) -> None:
        repaired = repair(record, damage_of(record), Path(record.prefix), None, progress)
        if repaired.saved:
            progress.warn(f"The files as they had been altered are kept in {repaired.saved}")
        _configure_dask(member, repaired.record)

    if record.has_lost_its_base:
        yield Step(f"env.{record.name}", f"Move {record.name} to the lab's new {entry.name}", run)
    elif not is_whole:
        yield Step(f"env.{record.name}", f"Repair {record.name}, which has lost files", run)


def _make(
    member: Member,
    name: str,
    inputs: str,
    members_own: set[str],
    make: Callable[[Progress], EnvRecord],
    progress: Progress,
) -> None:
    journal, layout = member.journal, member.layout
    if not made_by(journal, name):
        journal.envs[name] = Made()
    journal.will_make(records_directory(), layout.envs, layout.builds, layout.cache, layout.keras)
    try:
        record = make(progress)
    except BaseException:
        # Or one that the member makes under that name would be taken for this one.
        if not catalog.by_name(name):
            del journal.envs[name]
            journal.save()
        raise
    _configure_dask(member, record)
    requested = tuple(each for each in record.requested if name_of(each) not in members_own)
    journal.envs[name] = Made(record.created, inputs, requested)
    journal.save()


def _configure_dask(member: Member, record: EnvRecord) -> None:
    """`envkit dask` tells why, to those who want Dask."""
    with contextlib.suppress(EnvkitError):
        configure(record, member.planner.site, member.planner.matrix, JobOptions(), dry_run=False)
