"""Plan an environment, build it, and let it exist only once it has passed its check."""

import shlex
from dataclasses import dataclass, replace

from envkit.builder.handover import Predecessor
from envkit.builder.mending import build_mending
from envkit.builder.pipeline import BuildResult, publish
from envkit.builder.prefix_lock import locked_for_building, require_writable_prefix
from envkit.builder.spec import spec_from_plan
from envkit.builder.switch import Reason, save_copy_or_warn
from envkit.compat.matrix import Matrix
from envkit.envs import catalog, history
from envkit.envs.build import current_build_path, describe_contents, read_build
from envkit.envs.permissions import prepare_prefix
from envkit.envs.record import EnvRecord
from envkit.errors import UsageError
from envkit.keras.directory import link_if_absent
from envkit.locks.names import name_of
from envkit.planning.disk_estimate import note_cached, require_space, staging_for_plan
from envkit.planning.existing import Action, Decision, check_place, decide
from envkit.planning.plan import Plan, Request, make_plan
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.sites.node import require_supported_machine
from envkit.workflows.finish import configure_dask
from envkit.workflows.remove import leave_old_place
from envkit.workflows.repair import plan_repair, repair


@dataclass(frozen=True)
class CreateResult:
    """Describes the environment that `create` made or found."""

    record: EnvRecord
    built: BuildResult | None
    """None if the environment was there already."""


def plan_create(request: Request, matrix: Matrix) -> tuple[Plan, Decision]:
    """Work out what `create` would do, without writing or downloading anything."""
    require_supported_machine()
    _refuse_environment_as_entry(request, matrix)
    plan = make_plan(request, matrix)
    return plan, decide(plan)


def create(plan: Plan, progress: Progress, *, link_keras: bool) -> CreateResult:
    """Build a planned environment unless it exists, then set up Keras and Dask for it."""
    decision = decide(plan)
    result = (
        _keep(decision, progress)
        or _restore(plan, decision, progress)
        or _create_or_replace(plan, progress)
    )
    if link_keras and not result.record.shared:
        link_if_absent(plan.layout.keras, progress)
    if result.built and decision.action != Action.RESTORE:
        configure_dask(result.record, plan.request.site, progress)
    return result


def _refuse_environment_as_entry(request: Request, matrix: Matrix) -> None:
    if not request.entry or request.file:
        return
    try:
        matrix.candidates(request.entry)
    except UsageError as error:
        if request.entry in {record.name for record in catalog.everything()}:
            name = shlex.quote(request.name or "NEW_NAME")
            raise UsageError(
                f"{request.entry} is one of your environments, and not an entry.",
                f"To copy it: envkit copy {request.entry} {name}",
            ) from error


def _keep(decision: Decision, progress: Progress) -> CreateResult | None:
    """Return the existing environment if it will do."""
    if decision.action != Action.KEEP or decision.existing is None:
        return None
    # The home may have been read-only when it was made.
    save_copy_or_warn(decision.existing, progress)
    return CreateResult(decision.existing, None)


def _restore(plan: Plan, decision: Decision, progress: Progress) -> CreateResult | None:
    """Make a purged environment again from its own lock, which may have more than the plan."""
    if decision.action != Action.RESTORE or decision.existing is None:
        return None
    require_space(plan)
    progress.say(f"{plan.name} was purged, so it is restored as it was.")
    built = repair(plan_repair(decision.existing), progress, plan.bundle, plan.request.site).built
    return CreateResult(built.record, built)


def _create_or_replace(plan: Plan, progress: Progress) -> CreateResult:
    require_writable_prefix(
        plan.layout, "Choose a --prefix of your own, on scratch or group storage."
    )
    require_space(plan)
    if _is_shared(plan, check_place(plan)):
        prepare_prefix(plan.layout, progress)
    with locked_for_building(plan.layout, progress, staging_for_plan(plan)) as workspace:
        # Another envkit may have made it while this one waited.
        decision = decide(plan)
        if kept := _keep(decision, progress):
            return kept
        old = decision.existing
        built = _build_and_switch(plan, old, workspace, progress)
    if old and plan.is_elsewhere_than(old):
        if _stays(plan, old):
            progress.warn(
                f"The old one stays, for jobs. When none uses it: envkit remove {old.path}"
            )
        else:
            leave_old_place(old, built.record, progress)
    return CreateResult(built.record, built)


def _stays(plan: Plan, old: EnvRecord) -> bool:
    """Tell whether an environment that is replaced on another prefix remains at its path."""
    return plan.is_elsewhere_than(old) and (old.shared or plan.request.update)


def _is_shared(plan: Plan, old: EnvRecord | None) -> bool:
    """Tell whether the new build is for a group. A shared environment stays so when rebuilt."""
    return plan.request.shared or bool(old and old.shared and not plan.is_elsewhere_than(old))


def _build_and_switch(
    plan: Plan, old: EnvRecord | None, workspace: Workspace, progress: Progress
) -> BuildResult:
    spec = spec_from_plan(plan, workspace, progress, is_shared=_is_shared(plan, old))
    spec = replace(spec, predecessor=_predecessor(plan, old))
    built = build_mending(spec, workspace, progress)
    if not plan.request.slim:
        note_cached(plan)
    # The place was free when the build began, which was minutes ago.
    check_place(plan)
    action: history.Action = "create"
    if spec.predecessor:
        action = "update" if plan.request.update else "replace"
    reason = Reason(action, describe_contents(built.record), plan.followed_files)
    publish(built, spec, reason, progress)
    return built


def _predecessor(plan: Plan, old: EnvRecord | None) -> Predecessor | None:
    """Find the build that has the user's files, even if its record or its link is gone."""
    if old is None:
        linked = plan.layout.build_of(plan.name)
        if linked is None:
            return None
        known = read_build(linked)
        return Predecessor(linked, known.record if known else None, known, keeps_packages=False)
    path = current_build_path(old) or old.path
    return Predecessor(
        path,
        old,
        read_build(path, old),
        keeps_packages=plan.request.update,
        decided=set(map(name_of, plan.packages)),
        stays=_stays(plan, old),
    )
