"""Define `envkit repair`."""

from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import showing_progress
from envkit.cli.schemas.environments import Repaired
from envkit.workflows import repair as workflow

MAX_SHOWN = 5
MAX_LISTED = 1000


def repair(
    name: options.OptionalName = None,
    prefix: Annotated[
        str | None,
        typer.Option(
            "--prefix", metavar="DIR", help="Storage to move it to. Default: where it is."
        ),
    ] = None,
    bundle: Annotated[
        Path | None,
        typer.Option(
            "--bundle",
            metavar="FILE",
            help="Exported bundle to take the packages from, where there is no network.",
        ),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Restore missing or altered files, as after a purge."""
    record = options.choose_environment(name)
    plan = workflow.plan_repair(record, prefix)
    damage = plan.damage
    if record.is_purged:
        output.note(f"{record.name} is purged.")
    else:
        output.note(f"{record.name} has {damage or 'every file, each with its recorded hash'}.")
        for file in [*damage.altered, *damage.missing, *damage.outdated][:MAX_SHOWN]:
            output.note(f"  {file}")
    saved = None
    if plan.is_needed and dry_run:
        output.note(f"Would restore it on {plan.prefix}")
    elif plan.is_needed:
        with showing_progress() as progress:
            result = workflow.repair(plan, progress, bundle.absolute() if bundle else None)
        record, saved = result.record, result.set_aside
    document = Repaired(
        name=record.name,
        path=record.path,
        missing=damage.missing[:MAX_LISTED],
        altered=damage.altered[:MAX_LISTED],
        repaired=plan.is_needed and not dry_run,
        saved=saved,
    )
    if as_json:
        output.print_json(document)
