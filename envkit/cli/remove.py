"""Define `envkit remove`."""

import shlex

import typer

from envkit.builder.retired import Freed
from envkit.cli import options, output
from envkit.cli.progress import Lines
from envkit.cli.schemas.environments import KeptBuild, Removed
from envkit.envs import catalog
from envkit.envs.record import EnvRecord
from envkit.envs.usage import Use
from envkit.progress import some_of
from envkit.workflows import remove as workflow

MAX_SHOWN = 20


def remove(
    name: options.Name,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Delete an environment. Your own files in it are set aside, and running jobs keep theirs."""
    record = catalog.find(name)
    own, use = workflow.belongings_in(record), workflow.use_of(record)
    _announce(record, own, use)
    removal = workflow.Removal(False, Freed())
    if not dry_run:
        others = ", which the group may be using" if record.shared else ""
        output.confirm(f"Delete {record.name} at {record.path}{others}?", yes=yes)
        removal = workflow.remove(record, Lines())
    if as_json:
        output.print_json(
            Removed(
                name=record.name,
                path=record.path,
                removed=removal.had_files,
                own_files=own.files,
                from_pip=own.from_pip,
                set_aside=removal.freed.set_aside,
                kept=KeptBuild.from_uses(removal.freed.kept),
            )
        )
    elif dry_run:
        output.say(f"Would delete {record.name} at {record.path}")
    elif not removal.had_files:
        output.say(f"Forgot {record.name}. No files were deleted.")
    else:
        output.say(f"Deleted {record.name}. Its downloads are still cached; to free them:")
        typer.echo(f"  envkit clean --prefix {shlex.quote(record.prefix)}")


def _announce(record: EnvRecord, own: workflow.Belongings, use: Use | None) -> None:
    if own:
        output.note(f"These are yours, and will be set aside in {record.layout.set_aside}:")
        for file in own.files[:MAX_SHOWN]:
            output.note(f"  {file}")
        if len(own.files) > MAX_SHOWN:
            output.note(f"  and {len(own.files) - MAX_SHOWN:,} more")
        if own.from_pip:
            output.note(f"  from pip: {some_of(own.from_pip, MAX_SHOWN)}")
    if use and use.is_certain:
        output.warn(f"{record.name} is in use: {use.reason}. Its files stay until that has ended.")
