"""Define `envkit lock`."""

from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.schemas.export import LockItem
from envkit.compat.matrix import load_configured_matrix
from envkit.compat.platforms import platform_for
from envkit.workflows.lock_entries import lock_entries, require_current_locks


def lock(
    entry_names: Annotated[
        list[str] | None,
        options.entry_argument(
            "The entries to lock. Default: all whose lock is missing or outdated."
        ),
    ] = None,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Resolve afresh instead of keeping locked versions.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a lock is outdated. Needs no network.")
    ] = False,
    directory: Annotated[
        Path | None,
        typer.Option(
            "--output",
            metavar="DIR",
            help="Write each lock to DIR/ENTRY/lock.toml. Default: the matrix file's lockfiles/.",
        ),
    ] = None,
    platform: options.PlatformOption = None,
    matrix_files: options.MatrixFiles = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Generate the locks of matrix entries (for maintainers)."""
    matrix = load_configured_matrix(matrix_files, platform_for(platform, ()))
    items = []
    if check:
        require_current_locks(matrix, entry_names or ())
    else:
        verb = "Would write" if dry_run else "Wrote"
        for written in lock_entries(
            matrix, entry_names or (), upgrade=upgrade, directory=directory, dry_run=dry_run
        ):
            items.append(LockItem(entry=written.entry.name, path=written.path))
            if not as_json:
                output.say(f"{verb} {written.path}")
    if as_json:
        output.print_json(items)
    elif not items:
        output.say("The locks are current.")
