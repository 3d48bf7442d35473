"""Define `envkit remove`."""

import shlex

import typer

from envkit.cli import options, output
from envkit.cli.progress import Lines
from envkit.cli.schemas.environments import Removed
from envkit.envs import catalog
from envkit.workflows import remove as workflow


def remove(
    name: options.Name,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Delete an environment, and whatever was installed into it."""
    record = catalog.find(name)
    is_gone = False
    if not dry_run:
        others = ", which the group may be using" if record.shared else ""
        output.confirm(f"Delete {record.name} at {record.path}{others}?", yes=yes)
        is_gone = workflow.remove(record, Lines())
    if as_json:
        output.print_json(Removed(name=record.name, path=record.path, removed=is_gone))
    elif dry_run:
        output.say(f"Would delete {record.name} at {record.path}")
    elif not is_gone:
        output.say(f"Forgot {record.name}. No files were deleted.")
    else:
        output.say(f"Deleted {record.name}. Its downloads are still cached; to free them:")
        typer.echo(f"  envkit clean --prefix {shlex.quote(record.prefix)}")
