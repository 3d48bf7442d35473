"""Print what `envkit create` says before it builds, and after."""

import shlex
from collections.abc import Sequence
from typing import get_args

import typer

from envkit.builder.slim import SLIM_LIMITS
from envkit.cli import output
from envkit.cli.schemas.create import Created, Planned
from envkit.cli.shell import source_command
from envkit.compat.entry import Entry
from envkit.compat.gpus import capability_text
from envkit.compat.platforms import host_platform
from envkit.compat.selection import nodes_text
from envkit.compat.verdict import Level
from envkit.envs.catalog import reference_to
from envkit.locks.verification_status import DERIVED
from envkit.planning.disk_estimate import estimate_disk, storage_warnings
from envkit.planning.existing import Action, Decision, dropped_options, dropped_packages
from envkit.planning.modules import ModulePlan
from envkit.planning.plan import Plan
from envkit.progress import size_text
from envkit.projects.changes import Change
from envkit.projects.evidence import Subject
from envkit.projects.project import Project, some_of
from envkit.registries.settings import sources_text
from envkit.sites.module_names import is_cuda, is_cudnn
from envkit.workflows.create import CreateResult

MAX_NAMES = 20


def announce(plan: Plan, decision: Decision) -> None:
    """Tell the user what was chosen for them, and what may go wrong."""
    will_build = decision.action != Action.KEEP
    if not plan.prefix.is_explicit:
        output.note(f"Prefix: {plan.prefix.path} ({plan.prefix.source})")
    if will_build:
        for warning in storage_warnings(plan):
            output.warn(warning)
    if plan.modules:
        _announce_modules(plan, plan.modules)
    if plan.request.file:
        python = _resulting_python(plan, decision)
        output.note(f"{plan.request.file}: {plan.entry.name}, with Python {python}.")
    if will_build:
        _print_evidence(plan.project)
        print_changes(plan.project)
    if plan.request.slim:
        output.note(SLIM_LIMITS)
    if plan.entry.platform != host_platform():
        output.note(f"Platform: {plan.entry.platform}, so it will not run on this machine.")
    _announce_build(plan, decision)
    _announce_entry(plan)
    if old := decision.replaced:
        output.note(
            f"This replaces {old.path}, once the new one has passed. Your own files are kept, and "
            "`envkit rollback` undoes it."
        )
    _warn_of_losses(plan, decision)


def _warn_of_losses(plan: Plan, decision: Decision) -> None:
    if options := dropped_options(plan, decision):
        output.warn(f"The old one has more. To keep that, add: {shlex.join(options)}")
    if dropped := dropped_packages(plan, decision):
        output.warn(
            f"The new one will not have {', '.join(dropped)}. To keep them, add: "
            + shlex.join(word for each in dropped for word in ("--with", each))
        )


def print_changes(project: Project) -> None:
    """Print what envkit changed of a project's requirements, and its notes on them."""
    if project.evidence.folder:
        _print_briefly(project.changes)
    else:
        for change in project.changes:
            output.note(str(change))
    for note in project.notes:
        output.labelled("note", "blue", note)


def _print_briefly(changes: Sequence[Change]) -> None:
    """Print one line for each reason, as a folder's changes may be hundreds."""
    packages: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        packages.setdefault((change.action, change.reason), []).append(change.package)
    for (action, reason), names in packages.items():
        output.note(f"{action} {some_of(list(dict.fromkeys(names)), MAX_NAMES)}: {reason}")


def _print_evidence(project: Project) -> None:
    order = get_args(Subject)
    for each in sorted(project.evidence.observations, key=lambda each: order.index(each.subject)):
        output.labelled(each.subject, "cyan", each.text)


def show_plan(plan: Plan, decision: Decision, as_json: bool) -> None:
    """Print the result of a dry run."""
    modules = plan.modules.loaded.names if plan.modules else []
    if as_json:
        output.print_json(
            Planned(
                entry=plan.entry.name,
                version=_resulting_entry(plan, decision).version,
                derived=_resulting_entry(plan, decision).is_derived,
                conda=plan.conda_specs,
                indexes=_indexes(plan),
                name=plan.name,
                kind=plan.kind,
                packed=_is_packed(plan, decision),
                path=plan.path,
                python=_resulting_python(plan, decision),
                packages=plan.packages,
                changes=plan.project.changes,
                notes=plan.project.notes,
                evidence=plan.project.evidence.observations,
                as_of=plan.project.evidence.date or plan.entry.as_of,
                site=plan.request.site.name,
                modules=modules,
                dropped=dropped_packages(plan, decision),
                exists=decision.action == Action.KEEP,
                replaces=decision.replaced.path if decision.replaced else None,
            )
        )
    elif decision.action == Action.KEEP:
        output.say(f"{plan.name} is already at {plan.path}; nothing would be done.")
    elif decision.action == Action.RESTORE:
        output.say(f"{plan.name} was purged from {plan.path}; it would be restored as it was.")
    else:
        size, inodes = estimate_disk(plan)
        output.say(f"Would create {plan.name}.")
        output.print_fields(
            [
                ("Entry", f"{plan.entry.name} ({plan.entry.title}, Python {plan.python})"),
                ("Kind", f"{plan.kind}, packed" if plan.is_packed else plan.kind),
                ("Path", str(plan.path)),
                ("Modules", " ".join(modules)),
                ("With", _packages_text(plan)),
                ("Conda", ", ".join(plan.conda_specs)),
                ("From", sources_text()),
                ("Indexes", ", ".join(_indexes(plan))),
                ("Needs", f"about {size_text(size)} and {inodes:,} inodes"),
            ]
        )


def show_result(
    plan: Plan, decision: Decision, result: CreateResult, seconds: float, as_json: bool
) -> None:
    """Print what was built or found, and what to type next."""
    record, built = result.record, result.built
    changes, import_faults = plan.project.changes, {}
    if built:
        changes, import_faults = [*changes, *built.changes], built.load_check.faults
    code_faults = built.load_check.code_faults if built else ()
    for name, fault in import_faults.items():
        if not any(each.error == fault for each in code_faults):
            output.warn(f"{name} is installed, but does not import here: {fault}")
    for each in code_faults:
        output.warn(f"{each.line}: importing {each.module} fails. {each.error}\n  Fix: {each.fix}")
    if as_json:
        output.print_json(
            Created(
                entry=plan.entry.name,
                version=record.entry.version,
                derived=record.entry.is_derived,
                conda=built.lock.conda_requested.specs if built else plan.conda_specs,
                indexes=_indexes(plan),
                name=plan.name,
                kind=record.kind,
                packed=record.packed,
                path=plan.path,
                python=record.python,
                packages=record.requested,
                changes=changes,
                notes=plan.project.notes,
                evidence=plan.project.evidence.observations,
                as_of=plan.project.evidence.date or plan.entry.as_of,
                site=plan.request.site.name,
                modules=record.modules.loaded if record.modules else (),
                dropped=dropped_packages(plan, decision),
                import_faults=import_faults,
                code_faults=code_faults,
                created=built is not None,
            )
        )
        return
    if built:
        output.say(built.load_check.summary)
        if (count := len(plan.project.evidence.code.importers)) and not record.is_for_other_machine:
            failing = len({each.module.partition(".")[0] for each in code_faults})
            output.say(f"Of the {count} modules that the code needs, {count - failing} import.")
        kind = f"{record.kind}, packed" if record.packed else record.kind
        output.say(f"Created {record.name} ({kind}) in {seconds:.0f} s at {record.path}")
    else:
        output.say(f"{record.name} is already at {record.path}; --force rebuilds it.")
    if record.is_for_other_machine:
        typer.echo(f"\nTo prove it on a node:\n  envkit doctor {reference_to(record)} --submit")
    else:
        typer.echo(f"\nNext:\n  {source_command(record.path)}")
        typer.echo(f"  envkit doctor {reference_to(record)}")
    if record.shared:
        typer.echo(f"Members:\n  envkit adopt {shlex.quote(str(record.path))}")


def _packages_text(plan: Plan) -> str:
    if plan.project.evidence.folder:
        return some_of(plan.packages, MAX_NAMES)
    return ", ".join(plan.packages)


def _resulting_python(plan: Plan, decision: Decision) -> str:
    """Return the Python that the user ends up with: a kept environment's may not be the plan's."""
    if decision.action == Action.KEEP and decision.existing:
        return decision.existing.python
    return plan.python


def _is_packed(plan: Plan, decision: Decision) -> bool:
    if decision.action in (Action.KEEP, Action.RESTORE) and decision.existing:
        return decision.existing.packed
    return plan.is_packed


def _resulting_entry(plan: Plan, decision: Decision) -> Entry:
    if decision.action in (Action.KEEP, Action.RESTORE) and decision.existing:
        return decision.existing.entry
    return plan.entry


def _indexes(plan: Plan) -> list[str]:
    indexes = plan.project.indexes.then(plan.lock.indexes) if plan.lock else plan.project.indexes
    return list(map(str, indexes.all))


def _announce_build(plan: Plan, decision: Decision) -> None:
    if (kept := _resulting_entry(plan, decision)).version != plan.entry.version:
        output.warn(f"{plan.name} has {kept.title}. For {plan.entry.version}, add --force.")
    elif plan.entry.is_derived and not (plan.modules and plan.modules.framework):
        output.note(f"{plan.entry.pin} is {DERIVED}.")
    if plan.compiles_for:
        capabilities = ", ".join(map(capability_text, plan.compiles_for))
        output.note(f"Extensions are compiled for compute capability {capabilities}.")


def _announce_entry(plan: Plan) -> None:
    choice, nodes = plan.selection.choice, plan.request.nodes
    knows_gpus = nodes.are_known and (plan.entry.is_gpu or not nodes.are_the_sites)
    if choice.was_picked:
        reason = ""
        if knows_gpus and nodes.are_the_sites:
            reason = f" for {plan.request.site.title}'s GPUs: {nodes_text(nodes.targets)}"
        elif knows_gpus:
            reason = f" that fits {nodes_text(nodes.targets)}"
        elif plan.entry.is_gpu:
            reason = "; name your GPUs with --gpu and --driver to be sure that it fits them"
        output.note(f"Chose {plan.entry.name}, the newest{reason}.")
    if knows_gpus and choice.verdict.level != Level.WORKS:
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
