"""envkit lock"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError


def lock(
    entries: Annotated[
        list[str] | None, options.entry_argument("Default: all whose lock is missing or outdated.")
    ] = None,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Resolve afresh instead of keeping locked versions.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a lock is outdated. Needs no network.")
    ] = False,
    directory: Annotated[
        Path | None,
        typer.Option("--output", metavar="DIR", help="Write DIR/ENTRY/lock.toml instead."),
    ] = None,
    matrix: options.MatrixFiles = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Generate the locks of matrix entries (for maintainers)."""
    from envkit.locks.lock import (
        current_lock,
        lock_path,
        require_installable,
        stored_lock,
        write_lock,
    )
    from envkit.locks.resolve import resolve
    from envkit.registries.workspace import Workspace
    from envkit.sites.node import require_linux_x86_64

    known = options.the_matrix(matrix)
    builds = [known.candidates(entry)[-1] for entry in entries or ()]
    builds = builds or [build for build in known.entries if build.is_installable]
    if check or not (entries or upgrade or directory):
        builds = [build for build in builds if not current_lock(build)]
    if check and builds:
        names = " ".join(build.name for build in builds)
        raise EnvkitError("Some locks are missing or outdated.", f"Run: envkit lock {names}")
    written = []
    with tempfile.TemporaryDirectory(prefix="envkit-") as temporary:
        workspace = Workspace(Path(temporary, "cache"), Path(temporary))
        for build in builds:
            require_installable(build)
            path = directory / build.name / "lock.toml" if directory else lock_path(build)
            if not dry_run:
                require_linux_x86_64()
                base = None if upgrade else stored_lock(build)
                write_lock(path, resolve(build, workspace, base=base))
            written.append({"entry": build.name, "path": path})
            if not as_json:
                output.say(f"{'Would write' if dry_run else 'Wrote'} {path}")
    if as_json:
        output.print_json(written)
    elif not written:
        output.say("The locks are current.")
