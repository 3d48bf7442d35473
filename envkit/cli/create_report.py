"""What `envkit create` says before it builds, and after."""

import shlex
from pathlib import Path

import typer

from envkit.builder.slim import RULES_OUT
from envkit.cli import output
from envkit.cli.activate import source_command, users_shell
from envkit.cli.add import print_changes
from envkit.compat.selection import nodes_text
from envkit.compat.verdict import Level
from envkit.planning.disk_estimate import needed
from envkit.planning.modules import ModulePlan
from envkit.planning.plan import Plan
from envkit.progress import size_text
from envkit.sites.module_names import is_cuda, is_cudnn
from envkit.sites.quota import quota_room, quota_warning
from envkit.sites.storage import home_warning, purge_warning
from envkit.workflows.create import Created


def announce(plan: Plan, is_done: bool) -> None:
    if not plan.prefix.is_explicit:
        output.note(f"Prefix: {plan.prefix.path} ({plan.prefix.source})")
    if not is_done:
        _warn_of_storage(plan)
    if plan.modules:
        _announce_modules(plan, plan.modules)
    if plan.request.file:
        output.note(f"{plan.request.file}: {plan.entry.name}, with Python {plan.python}.")
    if not is_done:
        print_changes(plan.project)
    if plan.request.slim:
        output.note(RULES_OUT)
    _announce_choice(plan)


def _warn_of_storage(plan: Plan) -> None:
    prefix = plan.prefix.path
    warnings = (
        None if plan.prefix.is_explicit else home_warning(prefix),
        purge_warning(prefix, plan.request.site),
        quota_warning(quota_room(prefix), *needed(plan)),
    )
    for warning in filter(None, warnings):
        output.warn(warning)


def _announce_choice(plan: Plan) -> None:
    choice, nodes = plan.choice, plan.request.nodes
    is_known = nodes.are_known and (plan.entry.is_gpu or not nodes.are_the_sites)
    if choice.was_picked:
        hint = "; name your GPUs with --gpu and --driver to be sure that it fits them"
        fits = f" for {plan.request.site.title}'s GPUs: " if nodes.are_the_sites else " that fits "
        reason = fits + nodes_text(nodes.targets) if is_known else hint * plan.entry.is_gpu
        output.note(f"Chose {plan.entry.name}, the newest{reason}.")
    if is_known and choice.verdict.level != Level.WORKS:
        for reason in choice.verdict.deciding:
            output.warn(reason)
    if choice.without_caveat:
        output.note(f"{choice.without_caveat.name} is the newest without a caveat.")


def _announce_modules(plan: Plan, modules: ModulePlan) -> None:
    output.note(f"Modules: {' '.join(modules.loaded.names) or 'none'}")
    if modules.framework:
        output.note(f"They have {plan.entry.title}; only what they lack is installed.")
    if modules.cuda:
        stack = modules.cuda.stack
        output.note(f"Their CUDA {stack.cuda} and cuDNN {stack.cudnn} load.")
    elif plan.entry.is_gpu and any(is_cuda(name) or is_cudnn(name) for name in modules.asked):
        output.warn("envkit's own CUDA comes before the modules'. To use theirs: --cuda modules.")


def _described(plan: Plan) -> dict[str, object]:
    return {
        "entry": plan.entry.name,
        "name": plan.name,
        "kind": plan.kind,
        "path": plan.path,
        "python": plan.python,
        "packages": plan.packages,
        "changes": plan.project.changes,
        "notes": plan.project.notes,
        "site": plan.request.site.name,
        "modules": plan.modules.loaded.names if plan.modules else [],
    }


def show_plan(plan: Plan, is_done: bool, replaced: Path | None, as_json: bool) -> None:
    size, inodes = needed(plan)
    if as_json:
        output.print_json(_described(plan) | {"exists": is_done, "replaces": replaced})
    elif is_done:
        output.say(f"{plan.name} is already at {plan.path}; nothing would be done.")
    else:
        output.say(f"Would create {plan.name}.")
        output.print_fields(
            [
                ("Entry", f"{plan.entry.name} ({plan.entry.title}, Python {plan.python})"),
                ("Kind", plan.kind),
                ("Path", str(plan.path)),
                ("Modules", plan.modules and " ".join(plan.modules.loaded.names)),
                ("With", ", ".join(plan.packages)),
                ("Needs", f"about {size_text(size)} and {inodes:,} inodes"),
            ]
        )


def show_result(plan: Plan, created: Created, seconds: float, as_json: bool) -> None:
    record, built = created.record, created.built
    for name, fault in built.proof.faults.items() if built else ():
        output.warn(f"{name} is installed, but does not import here: {fault}")
    if as_json:
        actual: dict[str, object] = {
            "kind": record.kind,
            "python": record.python,
            "packages": record.requested,
        }
        actual["modules"] = record.modules.loaded if record.modules else ()
        actual["changes"] = [*plan.project.changes, *(built.changes if built else ())]
        actual["import_faults"] = built.proof.faults if built else {}
        output.print_json(_described(plan) | actual | {"created": created.built is not None})
        return
    if built:
        output.say(built.proof.sentence)
        output.say(f"Created {record.name} ({record.kind}) in {seconds:.0f} s at {record.path}")
    else:
        output.say(f"{record.name} is already at {record.path}; --force rebuilds it.")
    typer.echo(f"\nNext:\n  {source_command(record, users_shell())}")
    typer.echo(f"  envkit doctor {shlex.quote(record.name)}")
    if record.shared:
        typer.echo(f"Members:\n  envkit adopt {shlex.quote(str(record.path))}")
