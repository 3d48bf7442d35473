"""Define `envkit export`."""

from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import showing_progress
from envkit.cli.schemas.export import ExportDocument
from envkit.exports.formats import parse_format
from envkit.workflows.export import export_environment


def export(
    name: options.OptionalName = None,
    requested_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="F",
            help="The format: lock, requirements, environment, conda-lock, colab, modulefile or "
            "bundle. Default: from the name of FILE, else lock.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file to write. Default: standard output, or NAME.envkit.tar for a bundle.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option("--without", metavar="PKG", help="A package to leave out. May be repeated."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Write an environment as a lock, or for another tool."""
    format_name = parse_format(requested_format, file)
    record = options.choose_environment(name)
    with showing_progress() as progress:
        result = export_environment(
            record, format_name, file, progress, without=without or (), force=force, dry_run=dry_run
        )
    if as_json:
        output.print_json(
            ExportDocument(
                name=record.name, format=format_name, path=result.path, content=result.text
            )
        )
    elif result.path is None:
        typer.echo(result.text, nl=False)
    elif dry_run:
        output.say(f"Would write {result.path}")
    else:
        output.say(f"Wrote {result.path}")
