"""envkit adopt"""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.activate import source_command, users_shell
from envkit.cli.listing import summary_of


def adopt(
    path: Annotated[str, typer.Argument(metavar="PATH", help="Its PREFIX/envkit/envs/NAME.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Default: the shared one's.")
    ] = None,
    prefix: options.PrefixOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Use a lab's shared environment, with your own on top."""
    from envkit.cli.dask import configure_by_default
    from envkit.cli.progress import Lines
    from envkit.keras.directory import link_if_absent
    from envkit.sites.node import require_linux_x86_64
    from envkit.sites.storage import choose_prefix
    from envkit.system.files import absolute
    from envkit.workflows import adopt as adopting

    require_linux_x86_64()
    site = options.the_site(None)
    base = adopting.shared_at(absolute(path))
    name = base.name if name is None else name
    record = adopting.layer_on(base, name, choose_prefix(prefix, site).path)
    known = adopting.already_adopted(record)
    if not known and not dry_run:
        record = adopting.adopt(record, Lines())
        is_fine, text = link_if_absent(record.layout.keras)
        (output.note if is_fine else output.warn)(text)
        configure_by_default(record, site)
    record = known or record
    if as_json:
        is_new = not known and not dry_run
        output.print_json(summary_of(record) | {"shared": base.path, "adopted": is_new})
    elif dry_run and not known:
        output.say(f"Would adopt {base.path} as {record.name}, at {record.path}")
    elif record.state != "ready":
        output.say(f"You have it as {record.name}, which is {record.state}: envkit repair {name}")
    else:
        output.say(f"{'You have' if known else 'Adopted'} {base.path} as {record.name}.")
        typer.echo(f"\nNext:\n  {source_command(record, users_shell())}")
