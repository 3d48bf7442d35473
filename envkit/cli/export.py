"""envkit export"""

import os
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError


def export(
    name: options.OptionalName = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="F",
            help="lock (the default), requirements, environment, conda-lock, colab, modulefile "
            "or bundle.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: standard output, and NAME.envkit.tar for a bundle.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Write an environment as a lock, or for another tool."""
    from envkit.cli.progress import showing_progress
    from envkit.exports import formats
    from envkit.exports.subject import subject_of
    from envkit.system.files import replacing

    form = formats.format_named(form, file)
    record = options.chosen_environment(name)
    if form == "bundle":
        file = file or Path(f"{record.name}.envkit.tar")
    if file and (file.is_dir() or (os.path.lexists(file) and not force)):
        raise EnvkitError(f"{file} exists.", "Choose another --output, or replace it with --force.")
    text = None
    with showing_progress() as progress:
        subject = subject_of(record, progress)
        if file and not dry_run:
            with replacing(file) as out:
                formats.write(form, subject, out)
        elif not file:
            text = formats.TEXT_FORMATS[form](subject)
    if as_json:
        output.print_json({"name": record.name, "format": form, "path": file, "content": text})
    elif file:
        output.say(f"{'Would write' if dry_run else 'Wrote'} {file}")
    else:
        typer.echo(text, nl=False)
