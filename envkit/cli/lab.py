"""Define the subcommands of `envkit lab`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import showing_progress
from envkit.cli.schemas import lab as schemas
from envkit.compat.matrix import load_configured_matrix
from envkit.onboarding import maintainer
from envkit.onboarding.join_script import write_join_script
from envkit.onboarding.lab_file import lab_path, read_lab
from envkit.onboarding.lab_lock import lock_path
from envkit.onboarding.planner import Planner

app = typer.Typer(no_args_is_help=True, help="Keep the file that onboards a lab's members.")


def _planner(file: Path | None, prefix: str | None = None) -> Planner:
    return Planner(read_lab(file), load_configured_matrix(), prefix)


@app.command()
def init(
    file: options.LabFile = None,
    site: options.SiteOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Draft a lab file, from your environments if you have any."""
    path = lab_path(file)
    text = maintainer.draft_lab_file(
        path,
        options.choose_site(site),
        load_configured_matrix(),
        is_site_named=bool(site),
        dry_run=dry_run,
    )
    if as_json:
        output.print_json(schemas.Drafted(path=path, content=text, written=not dry_run))
    else:
        typer.echo(text, nl=False)
        output.note(f"\n{'Would write' if dry_run else 'Wrote'} {path}")


@app.command()
def check(file: options.LabFile = None, as_json: options.Json = False) -> None:
    """Validate a lab file, with no network. Exits 1 if its lock is outdated."""
    planner = _planner(file)
    plans, warnings = maintainer.check_environments(planner), maintainer.lab_warnings(planner)
    for warning in warnings:
        output.warn(warning)
    if as_json:
        envs = [
            schemas.CheckedEnvironment(
                name=name, entry=plan.entry.name if plan else None, locked=bool(planner.lock(name))
            )
            for name, plan in plans.items()
        ]
        is_ok, path = not planner.outdated, planner.lab.path
        output.print_json(schemas.Checked(ok=is_ok, path=path, envs=envs, warnings=warnings))
    else:
        for name, plan in plans.items():
            what = f"{plan.entry.name}, {plan.kind}" if plan else "its modules were not checked"
            output.say(f"{name}: {what}; {_lock_state(planner, name)}")
    if planner.outdated:
        output.warn("The lock is outdated. Run: envkit lab lock")
        raise typer.Exit(1)


def _lock_state(planner: Planner, name: str) -> str:
    if planner.lock(name):
        return "locked"
    return "outdated lock" if planner.locks else "not locked"


@app.command()
def lock(
    file: options.LabFile = None,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Resolve afresh instead of keeping locked versions.")
    ] = False,
    prefix: options.LabPrefix = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Pin every package, so that all members get the same."""
    planner = _planner(file, prefix)
    names, path = maintainer.names_to_lock(planner, upgrade=upgrade), lock_path(planner.lab)
    if not dry_run:
        with showing_progress() as progress:
            maintainer.lock_lab(planner, progress, upgrade=upgrade)
    if as_json:
        output.print_json(schemas.Locked(path=path, locked=names))
    elif names:
        output.say(f"{'Would lock' if dry_run else 'Locked'} {', '.join(names)} in {path}")
    else:
        output.say(f"{path} is current.")


@app.command()
def build(
    file: options.LabFile = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Build or update the shared environments, and their modulefiles."""
    documents = []
    for shared in maintainer.plan_shared(_planner(file)):
        if shared.dropped:
            dropped = ", ".join(shared.dropped)
            output.warn(f"{shared.name} loses what the lab file does not list: {dropped}")
        is_built = shared.plan is not None and not dry_run
        if shared.plan and not dry_run:
            with showing_progress() as progress:
                maintainer.build_shared(shared.plan, progress)
        if as_json:
            documents.append(
                schemas.SharedBuild(name=shared.name, path=shared.path, built=is_built)
            )
        elif shared.plan:
            output.say(f"{'Would build' if dry_run else 'Built'} {shared.path}")
        else:
            output.say(f"{shared.path} is current.")
    if as_json:
        output.print_json(documents)


@app.command()
def script(
    file: options.LabFile = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="WHEEL|URL",
            help="Wheel or git URL of the envkit to install. Default: from the lab file.",
        ),
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="File to write. Default: standard output."
        ),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Write a script that onboards an account with nothing installed."""
    text = write_join_script(_planner(file), source, path, dry_run=dry_run)
    if as_json:
        output.print_json(schemas.JoinScript(path=path, script=text))
    elif path:
        output.say(f"{'Would write' if dry_run else 'Wrote'} {path}")
    else:
        typer.echo(os.fsencode(text), nl=False)
