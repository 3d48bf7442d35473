"""envkit modulefile"""

import shlex

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError


def modulefile(
    name: options.OptionalName = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Let `module load` enter an environment."""
    from envkit.activation.modulefile import is_loadable, module_link, publish
    from envkit.activation.runner import require_activatable

    record = options.chosen_environment(name)
    require_activatable(record)
    if not is_loadable(record):
        raise EnvkitError(
            f"Module systems cannot read {record.prefix}, as it has a space or a bracket.",
            f"Write it elsewhere: envkit export {record.name} --format modulefile -o FILE",
        )
    if not dry_run:
        publish(record)
    link, directory, module = module_link(record), record.layout.modules, f"envkit/{record.name}"
    if as_json:
        output.print_json({"path": link, "modulepath": directory, "module": module})
    else:
        output.note(f"{'Would write' if dry_run else 'Wrote'} {link}. To use it:")
        typer.echo(f"module use {shlex.quote(str(directory))}\nmodule load {module}")
