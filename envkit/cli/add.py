"""envkit add"""

from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import UsageError

if TYPE_CHECKING:
    from envkit.locks.lock import Lock
    from envkit.projects.project import Project


def add(
    name: options.Name,
    packages: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PKG...", help="As pip takes them: pandas 'scipy<1.8' git+https://…"
        ),
    ] = None,
    editable: Annotated[
        list[str] | None,
        typer.Option("--editable", "-e", metavar="DIR", help="A folder that you go on editing."),
    ] = None,
    installed: Annotated[
        bool, typer.Option("--installed", help="Add nothing but what pip has installed there.")
    ] = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Keep a package that does not import on this node.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Add packages to an environment and its lock. If that fails, nothing changes."""
    from envkit.cli.progress import showing_progress
    from envkit.envs import catalog
    from envkit.sites.node import require_linux_x86_64
    from envkit.workflows import add as adding

    require_linux_x86_64()
    typed = [*(packages or ()), *(f"-e {directory}" for directory in editable or ())]
    if not typed and not installed:
        raise UsageError(
            "It needs an environment's name, then packages.", "Like: envkit add NAME pandas"
        )
    record = catalog.find(name)
    addition = adding.plan_addition(record, typed)
    print_changes(addition.project)
    if addition.taken_in:
        output.note(f"What pip installed goes into the lock too: {', '.join(addition.taken_in)}")
    changes, lock = addition.project.changes, addition.before
    if addition.is_needed and not dry_run:
        with showing_progress() as progress:
            built = adding.add(record, typed, progress, anyway=anyway)
        changes, lock = [*changes, *built.changes], built.lock
    moved = _differences(addition.before, lock)
    if as_json:
        requested = addition.project.requirements if dry_run else lock.requested
        described = {"name": record.name, "path": record.path, "packages": requested}
        output.print_json(described | {"changes": changes, "versions": moved})
    elif not addition.is_needed:
        output.say(f"{record.name} has that already.")
    elif dry_run:
        output.say(f"Would resolve {record.name} with {', '.join(addition.project.requirements)}.")
    else:
        for each in moved:
            versions = " -> ".join(filter(None, [each["before"], each["after"] or "removed"]))
            output.say(f"  {each['package']} {versions}")
        output.say(
            f"Updated {record.name}. For running jobs, its old build stays until `envkit clean`."
        )


def print_changes(project: "Project") -> None:
    for change in project.changes:
        output.note(str(change))
    for note in project.notes:
        output.labelled("note", "blue", note)


def _differences(before: "Lock", after: "Lock") -> list[dict[str, str | None]]:
    old, new = ({p.name: p.source or p.version for p in lock.pypi} for lock in (before, after))
    return [
        {"package": name, "before": old.get(name), "after": new.get(name)}
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]
