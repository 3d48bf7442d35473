"""Define `envkit matrix`, which lists the entries."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.schemas.matrix import entry_item
from envkit.compat.matrix import load_configured_matrix
from envkit.compat.platforms import platform_for
from envkit.compat.selection import require_known_gpus
from envkit.compat.table import (
    COLUMNS,
    ListedEntry,
    landmarks,
    list_entries,
    series_by_framework,
    table_row,
)
from envkit.compat.verdict import Target


def table(
    context: typer.Context,
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    glibc: options.Glibc = None,
    cuda: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="List only entries for this CUDA, like 11 or 11.2. Default: any.",
        ),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="List only entries that support this Python. Default: any."
        ),
    ] = None,
    include_failing: Annotated[
        bool,
        typer.Option("--all", help="List every entry, also those that fail on --gpu and --driver."),
    ] = False,
    platform: options.PlatformOption = None,
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """List the main entries, or all that run on a GPU and driver."""
    if options.has_subcommand(context):
        return
    target = options.parse_target(gpu, driver, glibc)
    require_known_gpus(target)
    listing = list_entries(
        load_configured_matrix(matrix, platform_for(platform, target.gpus)),
        target,
        cuda=cuda,
        python=python,
        include_failing=include_failing,
    )
    if as_json:
        output.print_json([entry_item(listed) for listed in listing])
    elif not (include_failing or cuda or python or target != Target()):
        _print_overview(listing)
    elif listing:
        _print_table(listing)
    else:
        output.say("No entry fits. With --all, those that fail are listed too.")


def _print_overview(listing: list[ListedEntry]) -> None:
    entries = [listed.entry for listed in listing]
    shown = landmarks(entries)
    output.print_table([[column.upper() for column in COLUMNS], *map(table_row, shown)])
    typer.echo("The last for each CUDA and oldest GPU, and a lab's own. Every release:")
    for short, releases in series_by_framework(entries).items():
        typer.echo(f"  {short}-X-gpu, for X from {releases[0]} to {releases[-1]}")
    typer.echo("Name any: tf-2.4-gpu, jax-0.4-cpu, torch-2.5.0-gpu. More: --all, --gpu MODEL.")


def _print_table(listing: list[ListedEntry]) -> None:
    header = [column.upper() for column in COLUMNS]
    rows = [header, *map(_row, listing)]
    if listing[0].level is not None:
        header.append("VERDICT")
        # The entry's name has most of its version, and the table stays within 80 columns.
        for row in rows:
            del row[1]
    output.print_table(rows)
    typer.echo("\nDRIVER is the oldest branch that runs it; GPUS, capabilities with native code.")
    if not all(listed.entry.is_installable for listed in listing):
        typer.echo("* needs a site's CUDA modules, so create it with --cuda modules.")


def _row(listed: ListedEntry) -> list[str]:
    row = table_row(listed.entry)
    if not listed.entry.is_installable:
        row[0] += " *"
    if listed.level is not None:
        row.append(str(listed.level))
    return row
