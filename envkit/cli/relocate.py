"""Define `envkit copy`, `envkit rename` and `envkit share`."""

import shlex
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import showing_progress
from envkit.cli.schemas.environments import Relocated
from envkit.envs import catalog
from envkit.envs.record import EnvRecord
from envkit.workflows import relocate as workflow
from envkit.workflows.rebuild import is_elsewhere

NewName = Annotated[
    str, typer.Argument(metavar="NEW_NAME", help="The new name.", show_default=False)
]
NewPrefix = Annotated[
    str | None,
    typer.Option("--prefix", metavar="DIR", help="Storage to put it on. Default: where it is."),
]


def copy(
    name: options.Name,
    new_name: NewName,
    prefix: NewPrefix = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Make a second environment with the same packages, and copies of your own files."""
    record = catalog.find(name)
    new = workflow.plan_copy(record, new_name, prefix)
    if not dry_run:
        with showing_progress() as progress:
            new = workflow.copy(record, new, progress)
    verb = "Would copy" if dry_run else "Copied"
    _show(record, new, f"{verb} {record.name} to {new.path}", done=not dry_run, as_json=as_json)


def rename(
    name: options.Name,
    new_name: NewName,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Give an environment another name. Job scripts that name it must be written again."""
    record = catalog.find(name)
    new = workflow.plan_rename(record, new_name)
    if not dry_run:
        with showing_progress() as progress:
            new = workflow.rename(record, new, progress)
    verb = "Would rename" if dry_run else "Renamed"
    _show(record, new, f"{verb} {record.name} to {new.name}.", done=not dry_run, as_json=as_json)


def share(
    name: options.Name,
    prefix: NewPrefix = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Let your group adopt an environment, read-only, with the packages that it has now."""
    record = catalog.find(name)
    new = workflow.plan_share(record, prefix)
    is_needed = not record.shared or is_elsewhere(new, record)
    if is_needed and not dry_run:
        with showing_progress() as progress:
            new = workflow.share(record, new, progress)
    state = "would be" if is_needed and dry_run else "is"
    text = f"{new.name} {state} shared. Members run: envkit adopt {shlex.quote(str(new.path))}"
    _show(record, new, text, done=is_needed and not dry_run, as_json=as_json)


def _show(old: EnvRecord, new: EnvRecord, text: str, *, done: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(Relocated(name=new.name, path=new.path, source=old.path, done=done))
    else:
        output.say(text)
