"""Decide what a plan means for an environment that already has its name."""

import enum
import os
from dataclasses import dataclass

from envkit.envs.catalog import reference_to
from envkit.envs.home_copies import lock_file_of, lock_of_record
from envkit.envs.record import CONDA_PREFIX, EnvRecord
from envkit.envs.state import missing_files
from envkit.errors import EnvkitError
from envkit.locks.names import conda_name, name_of
from envkit.planning.plan import Plan, existing_env
from envkit.system.files import is_mine

_CHOICES = "Give the new one another --name, or replace the old one with --force."


class Action(enum.Enum):
    """Says what `create` does about the name."""

    CREATE = enum.auto()
    REPLACE = enum.auto()
    KEEP = enum.auto()
    RESTORE = enum.auto()
    """It was purged, and its lock has all that is asked for."""


@dataclass(frozen=True)
class Decision:
    """Holds the action, and the environment that has the name now. That may be purged."""

    action: Action
    existing: EnvRecord | None

    @property
    def replaced(self) -> EnvRecord | None:
        return self.existing if self.action == Action.REPLACE else None


def decide(plan: Plan) -> Decision:
    """Decide whether to create, replace or keep.

    Raise if going on would replace something that the user did not say to replace.
    """
    existing = check_place(plan)
    may_replace = plan.request.force or plan.request.update
    if existing is None:
        if plan.path.exists() and not may_replace:
            raise EnvkitError(f"{plan.path} has lost its record.", "Rebuild it with --force.")
        return Decision(Action.CREATE, None)
    if not may_replace and existing.is_purged and _can_be_restored(plan, existing):
        return Decision(Action.RESTORE, existing)
    if may_replace or existing.is_purged:
        return Decision(Action.REPLACE if existing.path.exists() else Action.CREATE, existing)
    require_as_planned(plan, existing)
    return Decision(Action.KEEP, existing)


def dropped_packages(plan: Plan, decision: Decision) -> list[str]:
    """List the packages that were asked for in the old environment, and that a plan leaves out."""
    if decision.existing is None or decision.action in (Action.KEEP, Action.RESTORE):
        return []
    planned = set(map(name_of, plan.packages))
    return [each for each in decision.existing.requested if name_of(each) not in planned]


def dropped_options(plan: Plan, decision: Decision) -> list[str]:
    """List the options that would keep the old environment's conda packages and build tools."""
    old = decision.existing
    if old is None or decision.action in (Action.KEEP, Action.RESTORE):
        return []
    planned = set(map(conda_name, plan.conda_specs))
    lost = [spec for spec in old.conda_specs if conda_name(spec) not in planned]
    options = [word for spec in lost for word in ("--conda", spec)]
    if old.has_build_tools and plan.compiles_for is None:
        options.append("--build-tools")
    return options


def _can_be_restored(plan: Plan, old: EnvRecord) -> bool:
    if plan.is_elsewhere_than(old) or not lock_file_of(old):
        return False
    return _difference(plan, old) is None


def _difference(plan: Plan, old: EnvRecord) -> str | None:
    if plan.entry.platform != old.entry.platform:
        return f"is for {old.entry.platform}"
    return (
        _base_difference(plan, old)
        or _package_difference(plan, old)
        or _option_difference(plan, old)
    )


def check_place(plan: Plan) -> EnvRecord | None:
    """Raise if a plan's path is not envkit's to use. Return the environment that has its name."""
    if os.path.lexists(plan.path):
        if not plan.layout.build_of(plan.name):
            raise EnvkitError(
                f"{plan.path} exists and envkit did not make it, so it was left alone.",
                "Choose another --name, or move it away.",
            )
        if not is_mine(plan.path):
            raise EnvkitError(
                f"{plan.path} belongs to another user.",
                f"Choose another --name, or a prefix for you: --prefix {plan.prefix.path}/$USER",
            )
    return existing_env(plan)


def require_as_planned(plan: Plan, old: EnvRecord) -> None:
    """Raise unless an environment is whole, and has all that a plan asks for."""
    if plan.is_elsewhere_than(old):
        raise EnvkitError(f"You already have an environment {old.name}, at {old.path}.", _CHOICES)
    if difference := _difference(plan, old):
        raise EnvkitError(f"{old.name} already exists, and {difference}.", _CHOICES)
    if missing := missing_files(old):
        raise EnvkitError(
            f"{old.name} exists, but is damaged: {missing[0]} is gone.",
            f"Restore it: envkit repair {reference_to(old)}",
        )


def _base_difference(plan: Plan, old: EnvRecord) -> str | None:
    """Compare the entry, and the kind and the Python if they were asked for."""
    if old.entry.name != plan.entry.name:
        return f"is {old.entry.name}"
    # An earlier envkit gave a pin its entry's release, and running it again must change nothing.
    if old.entry.pin != plan.entry.pin and (old.entry.is_derived or plan.entry.local_version):
        return f"has {old.entry.pin}"
    if plan.request.kind and old.kind != plan.kind:
        return f"is of kind {old.kind}"
    if old.python != plan.python:
        in_file = plan.project.python
        if plan.request.python or (in_file and in_file.clashes_with(f"=={old.python}.*")):
            return f"has Python {old.python}"
    return None


def _package_difference(plan: Plan, old: EnvRecord) -> str | None:
    present = {*old.requested, *old.planned, *(CONDA_PREFIX + each for each in old.conda_specs)}
    if not set(plan.packages_and_constraints) <= present:
        return "was made without some of those packages"
    if plan.lock and plan.project.is_empty and plan.lock.pypi != lock_of_record(old).pypi:
        return "has other versions"
    if plan.request.strict and not set(plan.packages) <= set(old.requested):
        return "was made with changes"
    return None


def _option_difference(plan: Plan, old: EnvRecord) -> str | None:
    request, modules = plan.request, plan.module_use
    if request.slim and not old.slim:
        return "is not slim"
    if request.packed is not None and request.packed != old.packed:
        return "is packed" if old.packed else "is not packed"
    if plan.compiles_for is not None and not old.has_build_tools:
        return "has no build tools"
    if request.shared and not old.shared:
        return "is not shared"
    if old.base:
        return "is a layer on a shared one"
    old_modules = old.modules.loaded if old.modules else ()
    if request.modules and modules and not set(modules.loaded) <= set(old_modules):
        return "was made without some of those modules"
    if request.cuda and old.has_module_cuda != bool(modules and modules.cuda):
        return "has another CUDA"
    return None
