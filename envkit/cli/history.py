"""Define `envkit history` and `envkit rollback`."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import showing_progress
from envkit.cli.schemas.history import HistoryRow, RolledBack
from envkit.progress import some_of
from envkit.workflows import history as workflow

MAX_VERSIONS_SHOWN = 8


def history(name: options.OptionalName = None, as_json: options.Json = False) -> None:
    """List the changes to an environment, newest first."""
    record = options.choose_environment(name)
    rows = [
        HistoryRow(
            revision=each.revision.number,
            time=each.revision.time,
            action=each.revision.action,
            summary=each.revision.summary,
            versions=each.revision.versions,
            current=each.is_current,
            build=record.layout.builds / each.revision.build if each.has_build else None,
        )
        for each in workflow.list_revisions(record)
    ]
    if as_json:
        output.print_json(rows)
        return
    for row in rows:
        time = f"{row.time.astimezone():%Y-%m-%d %H:%M}"
        mark = " (current)" if row.current else ""
        typer.echo(f"{row.revision:>3}  {time}  {row.action} {row.summary}{mark}")
        if row.versions:
            typer.echo(output.wrapped(some_of(row.versions, MAX_VERSIONS_SHOWN), " " * 5))
    if not rows:
        output.say(f"The history of {record.name} is lost.")


def rollback(
    name: options.OptionalName = None,
    to: Annotated[
        int | None,
        typer.Option(
            "--to",
            metavar="REVISION",
            help="Number of a revision in `envkit history`. Default: the previous state.",
        ),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Undo the last change to an environment. Repeat it to go further back.

    Your own files stay as they are now, and running jobs keep their build.
    """
    plan = workflow.plan_rollback(options.choose_environment(name), to)
    record, number = plan.record, plan.revision.number
    if not dry_run:
        with showing_progress() as progress:
            workflow.rollback(plan, progress)
    if as_json:
        output.print_json(
            RolledBack(
                name=record.name,
                path=record.path,
                revision=number,
                versions=plan.versions,
                rolled_back=not dry_run,
            )
        )
        return
    for change in plan.versions:
        output.say(f"  {change}")
    verb = "would go" if dry_run else "is"
    output.say(f"{record.name} {verb} back to revision {number}.")
