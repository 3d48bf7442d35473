"""List an environment's changes, and go back to the state before one."""

from dataclasses import dataclass, replace

from msgspec import structs

from envkit.builder.disposal import delete_outdated_copies
from envkit.builder.handover import Predecessor, carry_code, data_among
from envkit.builder.prefix_lock import locked_prefix
from envkit.builder.switch import Reason, switch_to
from envkit.envs import catalog
from envkit.envs.build import Build, current_build, history_of, read_build
from envkit.envs.damage import find_damage
from envkit.envs.history import MAX_REVISIONS, Revision, VersionChange, version_changes
from envkit.envs.inventory import take_inventory
from envkit.envs.record import EnvRecord
from envkit.envs.usage import UsageSurvey
from envkit.errors import EnvkitError, UsageError
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine
from envkit.workflows.rebuild import rebuild, require_place, require_unchanged_build, spec_for_lock


@dataclass(frozen=True)
class ListedRevision:
    """Holds a revision, and what is left of it."""

    revision: Revision
    is_current: bool
    has_build: bool
    """Whether its build is still there, so that going back to it needs no network."""


@dataclass(frozen=True)
class RollbackPlan:
    """Says which revision an environment goes back to."""

    record: EnvRecord
    current: Build
    revision: Revision
    target: Build
    """The revision's build. Its directory may be gone."""

    @property
    def versions(self) -> list[VersionChange]:
        return version_changes(self.current.lock, self.target.lock)


def list_revisions(record: EnvRecord) -> list[ListedRevision]:
    """List an environment's revisions, newest first."""
    history = history_of(record)
    return [
        ListedRevision(each, each is history.latest, (record.layout.builds / each.build).is_dir())
        for each in reversed(history.revisions)
    ]


def plan_rollback(record: EnvRecord, number: int | None) -> RollbackPlan:
    """Find the state before the last change, or else that of the revision with a number."""
    require_supported_machine()
    history = history_of(record)
    hint = f"See: envkit history {catalog.reference_to(record)}"
    if number is not None and history.revision(number) is None:
        raise UsageError(f"{record.name} has no revision {number}.", hint)
    if number is None:
        number = history.latest.previous if history.latest else None
    if number is None:
        raise EnvkitError(f"{record.name} has no earlier state to go back to.", hint)
    revision = history.revision(number)
    if revision is None:
        raise EnvkitError(f"Only the last {MAX_REVISIONS} revisions are kept.", hint)
    target = read_build(record.layout.builds / revision.build)
    if target is None:
        raise EnvkitError(f"Both the build and the lock of revision {number} are gone.", hint)
    return RollbackPlan(record, current_build(record), revision, target)


def rollback(plan: RollbackPlan, progress: Progress) -> EnvRecord:
    """Switch to a revision's build, or make that again from its lock. The user's files follow."""
    record = plan.record
    reason = Reason("rollback", f"to revision {plan.revision.number}", restored=plan.revision)
    old = Predecessor(plan.current.path, record, plan.current, keeps_packages=False)
    require_place(record, record)
    with locked_prefix(record.layout, progress):
        require_unchanged_build(record, old.path)
        if plan.target.path == old.path:
            return record
        if _prepare_for_reuse(plan):
            switch_to(plan.target, old, carry_code(old, plan.target), reason, progress)
            return plan.target.record
    progress.say(f"Building revision {plan.revision.number} again from its lock")
    earlier = structs.replace(plan.target.record, name=record.name, prefix=record.prefix)
    if record.shared and not earlier.shared:
        # Members depend on it, and on a Python that they can run.
        earlier = structs.replace(
            earlier,
            version=record.version,
            compat_key=record.compat_key,
            interpreter=record.interpreter if record.python == earlier.python else None,
        )
    spec = replace(spec_for_lock(earlier, plan.target.lock, progress), predecessor=old)
    return rebuild(record, spec, reason, progress).record


def _prepare_for_reuse(plan: RollbackPlan) -> bool:
    """Make room in the earlier build for the user's newer code. Return False if it will not do."""
    current, target = plan.current, plan.target
    is_same_sort = (target.record.path, target.record.shared) == (
        plan.record.path,
        plan.record.shared,
    )
    if not is_same_sort or not target.path.is_dir() or find_damage(target, thorough=False):
        return False
    added = take_inventory(current.path, current, thorough=False, successor=target.path).added
    newer_code = set(added) - set(data_among(added, current.path, current))
    if not newer_code:
        return True
    # Under a job, not even the user's own modules may change.
    if UsageSurvey(plan.record.layout, may_write=False).use_of(target.path):
        return False
    delete_outdated_copies(target, newer_code)
    return True
