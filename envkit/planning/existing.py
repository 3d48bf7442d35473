"""What a plan means for an environment that already has its name."""

import os

from envkit.envs.record import EnvRecord, lock_of_record
from envkit.errors import EnvkitError
from envkit.planning.plan import Plan, existing_env
from envkit.system.files import is_mine


def predecessor(plan: Plan) -> EnvRecord | None:
    """The environment that already has this name. Raises if the place is not envkit's to use."""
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


def is_already_done(plan: Plan, old: EnvRecord | None) -> bool:
    """Raises if going on would replace something that the user did not say to replace."""
    if plan.request.force or plan.request.update:
        return False
    if old is None or old.state == "purged":
        if plan.path.exists() and old is None:
            raise EnvkitError(f"{plan.path} has lost its record.", "Rebuild it with --force.")
        return False
    choices = "Give the new one another --name, or replace the old one with --force."
    if plan.is_elsewhere_than(old):
        raise EnvkitError(f"You already have an environment {old.name}, at {old.path}.", choices)
    asked = plan.request
    modules = plan.modules.use if plan.modules else None
    has_them = set(modules.loaded if modules else ()) <= set(
        old.modules.loaded if old.modules else ()
    )
    differences = [
        (old.entry.name != plan.entry.name, f"is {old.entry.name}"),
        (asked.kind and old.kind != plan.kind, f"is of kind {old.kind}"),
        (asked.python and old.python != plan.python, f"has Python {old.python}"),
        (
            not set(plan.wishes) <= {*old.requested, *old.planned},
            "was made without some of those packages",
        ),
        (
            plan.lock
            and plan.lock.pypi != lock_of_record(old).pypi
            and not plan.project.dependencies,
            "has other versions",
        ),
        (asked.strict and not set(plan.packages) <= set(old.requested), "was made with changes"),
        (asked.slim and not old.slim, "is not slim"),
        (asked.shared and not old.shared, "is not shared"),
        (old.base, "is a layer on a shared one"),
        (asked.modules and not has_them, "was made without some of those modules"),
        (asked.cuda and old.has_module_cuda != bool(modules and modules.cuda), "has another CUDA"),
    ]
    for differs, text in differences:
        if differs:
            raise EnvkitError(f"{old.name} already exists, and {text}.", choices)
    if old.state == "damaged":
        raise EnvkitError(
            f"{old.name} exists, but is damaged: {old.missing[0]} is gone.",
            f"Restore it: envkit repair {old.name}",
        )
    return True
