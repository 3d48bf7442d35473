"""Define `envkit add`."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.create_report import print_changes
from envkit.cli.progress import showing_progress
from envkit.cli.schemas.create import Added, Version
from envkit.envs import catalog
from envkit.errors import UsageError
from envkit.workflows import add as workflow


def add(
    name: options.Name,
    packages: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PKG...", help="Packages, as pip takes them: pandas 'scipy<1.8' git+https://…"
        ),
    ] = None,
    editable: Annotated[
        list[str] | None,
        typer.Option(
            "--editable",
            "-e",
            metavar="DIR",
            help="Add a project's directory as an editable install.",
        ),
    ] = None,
    installed: Annotated[
        bool, typer.Option("--installed", help="Only lock what pip has already installed there.")
    ] = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Keep a package that does not import on this node.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Add packages to an environment and its lock. If that fails, nothing changes."""
    wanted = [*(packages or ()), *(f"-e {directory}" for directory in editable or ())]
    if not wanted and not installed:
        raise UsageError(
            "It needs an environment's name, then packages.", "Like: envkit add NAME pandas"
        )
    record = catalog.find(name)
    plan = workflow.plan_add(record, wanted)
    print_changes(plan.project)
    if plan.from_pip:
        output.note(f"What pip installed goes into the lock too: {', '.join(plan.from_pip)}")
    changes, lock = plan.project.changes, plan.old_lock
    if plan.is_needed and not dry_run:
        with showing_progress() as progress:
            built = workflow.add(plan, progress, anyway=anyway)
        changes, lock = [*changes, *built.changes], built.lock
    moved = workflow.version_changes(plan.old_lock, lock)

    if as_json:
        output.print_json(
            Added(
                name=record.name,
                path=record.path,
                packages=plan.project.requirements if dry_run else lock.requested,
                changes=changes,
                versions=[
                    Version(package=v.package, before=v.before, after=v.after) for v in moved
                ],
            )
        )
    elif not plan.is_needed:
        output.say(f"{record.name} has that already.")
    elif dry_run:
        output.say(f"Would resolve {record.name} with {', '.join(plan.project.requirements)}.")
    else:
        for each in moved:
            versions = " -> ".join(filter(None, [each.before, each.after or "removed"]))
            output.say(f"  {each.package} {versions}")
        output.say(
            f"Updated {record.name}. For running jobs, its old build stays until `envkit clean`."
        )
