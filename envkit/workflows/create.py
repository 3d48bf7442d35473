"""Plan an environment, build it, and let it exist only once it has passed its check."""

from dataclasses import dataclass, replace
from pathlib import Path

from envkit.builder.pipeline import BuildResult, build
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.builder.spec import BuildSpec, spec_from_plan
from envkit.compat.matrix import Matrix
from envkit.envs.kinds import site_packages_of
from envkit.envs.damage import quick_damage
from envkit.envs.permissions import prepare_prefix
from envkit.envs.record import EnvRecord, save_record_or_warn
from envkit.envs.user_files import save_edits, user_files
from envkit.keras.directory import link_if_absent
from envkit.planning.disk_estimate import note_cached, require_space
from envkit.planning.existing import Action, Decision, check_place, decide
from envkit.planning.plan import Plan, Request, make_plan
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.sites.node import require_linux_x86_64
from envkit.system.files import link_relatively
from envkit.workflows.finish import configure_dask
from envkit.workflows.remove import remove_files


@dataclass(frozen=True)
class CreateResult:
    """Describes the environment that `create` made or found."""

    record: EnvRecord
    built: BuildResult | None
    """None if the environment was there already."""


def plan_create(request: Request, matrix: Matrix) -> tuple[Plan, Decision]:
    """Work out what `create` would do, without writing or downloading anything."""
    require_linux_x86_64()
    plan = make_plan(request, matrix)
    return plan, decide(plan)


def create(plan: Plan, progress: Progress, *, link_keras: bool) -> CreateResult:
    """Build a planned environment unless it exists, then set up Keras and Dask for it."""
    result = _keep(decide(plan), progress) or _create_or_replace(plan, progress)
    if link_keras and not result.record.shared:
        link_if_absent(plan.layout.keras, progress)
    if result.built:
        configure_dask(result.record, plan.request.site, progress)
    return result


def _keep(decision: Decision, progress: Progress) -> CreateResult | None:
    """Return the existing environment if it will do."""
    if decision.action != Action.KEEP or decision.existing is None:
        return None
    # The home may have been read-only when it was made.
    save_record_or_warn(decision.existing, progress)
    return CreateResult(decision.existing, None)


def _create_or_replace(plan: Plan, progress: Progress) -> CreateResult:
    require_writable_prefix(
        plan.layout, "Choose a --prefix of your own, on scratch or group storage."
    )
    require_space(plan)
    if _is_shared(plan, check_place(plan)):
        prepare_prefix(plan.layout, progress)
    with locked_prefix(plan.layout, progress) as workspace:
        # Another envkit may have made it while this one waited.
        decision = decide(plan)
        if kept := _keep(decision, progress):
            return kept
        old = decision.existing
        built = _build_and_switch(plan, old, workspace, progress)
        save_record_or_warn(built.record, progress)
    if old and plan.is_elsewhere_than(old):
        if old.shared or plan.request.update:
            progress.warn(
                f"The old one stays, for jobs. When none uses it: envkit remove {old.path}"
            )
        else:
            remove_files(old, progress)
    return CreateResult(built.record, built)


def _is_shared(plan: Plan, old: EnvRecord | None) -> bool:
    """Tell whether the new build is for a group. A shared environment stays so when rebuilt."""
    return plan.request.shared or bool(old and old.shared and not plan.is_elsewhere_than(old))


def _build_and_switch(
    plan: Plan, old: EnvRecord | None, workspace: Workspace, progress: Progress
) -> BuildResult:
    spec = spec_from_plan(plan, progress, is_shared=_is_shared(plan, old))
    if old and plan.request.update:
        spec = _keep_user_files(spec, old, progress)
    built = build(spec, workspace, progress)
    if not plan.request.slim:
        note_cached(plan)
    # The place was free when the build began, which was minutes ago.
    check_place(plan)
    if replaced := plan.layout.build_of(plan.name):
        if plan.request.update or built.record.shared:
            plan.layout.retire(replaced)
        else:
            plan.layout.mark_disposable(replaced)
    link_relatively(plan.path, built.directory)
    return built


def _keep_user_files(spec: BuildSpec, old: EnvRecord, progress: Progress) -> BuildSpec:
    """Have the new build take over the user's files, and save their edits to packages aside."""
    damage = quick_damage(old)
    if saved := save_edits(old, damage.altered, spec.record.layout):
        progress.warn(f"Edits to its packages' files are not carried over. Copies: {saved}")
    files = user_files(old)
    if any(".dist-info" in file or "conda-meta" in file for file in damage.missing):
        # Once a package's list of files is gone, they cannot be told from the user's.
        site_packages = site_packages_of(old, Path())
        files = [file for file in files if not file.is_relative_to(site_packages)]
    return replace(spec, previous_build=old.path.resolve(), files_to_keep=files)
