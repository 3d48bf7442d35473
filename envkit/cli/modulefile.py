"""Define `envkit modulefile`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from envkit.activation.modulefile import module_link
from envkit.cli import options, output
from envkit.cli.schemas.environments import Modulefile
from envkit.workflows.modulefile import publish_modulefile, write_site_modulefile


def modulefile(
    name: options.OptionalName = None,
    tree: Annotated[
        Path | None,
        typer.Option(
            "--output",
            metavar="DIR",
            help="Write it into a site's own tree, as DIR/NAME/VERSION, with a help text.",
        ),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Let `module load` enter an environment."""
    record = options.choose_environment(name)
    if tree is None:
        publish_modulefile(record, dry_run=dry_run)
        link, directory = module_link(record), record.layout.modules
    else:
        directory = tree.absolute()
        link = write_site_modulefile(record, directory, dry_run=dry_run)
    module = str(link.relative_to(directory))
    if as_json:
        output.print_json(Modulefile(path=link, modulepath=directory, module=module))
    else:
        output.note(f"{'Would write' if dry_run else 'Wrote'} {link}. To use it:")
        typer.echo(f"module use {shlex.quote(str(directory))}\nmodule load {module}")
