"""Define `envkit adopt`."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import Lines
from envkit.cli.schemas.environments import Adopted
from envkit.cli.shell import source_command
from envkit.envs.state import state_of
from envkit.sites.storage import choose_prefix
from envkit.system.files import absolute
from envkit.workflows import adopt as workflow


def adopt(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="The shared environment: PREFIX/envkit/envs/NAME.")
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Your name for it. Default: the shared one's name."
        ),
    ] = None,
    prefix: options.PrefixOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Use a lab's shared environment, with your own on top."""
    site = options.choose_site(None)
    layer = workflow.plan_adopt(absolute(path), name, choose_prefix(prefix, site).path)
    assert layer.base
    shared, existing = layer.base.path, workflow.already_adopted(layer)
    is_new = existing is None and not dry_run
    record = existing or layer
    if is_new:
        record = workflow.adopt(layer, site, Lines(), link_keras=True)

    if as_json:
        output.print_json(Adopted.from_record(record, shared=shared, adopted=is_new))
    elif dry_run and existing is None:
        output.say(f"Would adopt {shared} as {record.name}, at {record.path}")
    elif state_of(record) != "ready":
        fix = f"envkit repair {record.name}"
        output.say(f"You have it as {record.name}, which is {state_of(record)}: {fix}")
    else:
        output.say(f"{'Adopted' if is_new else 'You have'} {shared} as {record.name}.")
        typer.echo(f"\nNext:\n  {source_command(record.path)}")
