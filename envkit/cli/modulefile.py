"""Define `envkit modulefile`."""

import shlex

import typer

from envkit.activation.modulefile import module_link
from envkit.cli import options, output
from envkit.cli.schemas.environments import Modulefile
from envkit.workflows.modulefile import publish_modulefile


def modulefile(
    name: options.OptionalName = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Let `module load` enter an environment."""
    record = options.choose_environment(name)
    publish_modulefile(record, dry_run=dry_run)
    link, directory, module = module_link(record), record.layout.modules, f"envkit/{record.name}"
    if as_json:
        output.print_json(Modulefile(path=link, modulepath=directory, module=module))
    else:
        output.note(f"{'Would write' if dry_run else 'Wrote'} {link}. To use it:")
        typer.echo(f"module use {shlex.quote(str(directory))}\nmodule load {module}")
