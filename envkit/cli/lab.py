"""envkit lab"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError

if TYPE_CHECKING:
    from envkit.onboarding.planner import Planner

app = typer.Typer(no_args_is_help=True, help="Keep the file that onboards a lab's members.")


def _planner(file: Path | None, prefix: str | None = None) -> "Planner":
    from envkit.onboarding.lab_file import read_lab
    from envkit.onboarding.planner import Planner

    return Planner(read_lab(file), options.the_matrix(), prefix)


@app.command()
def init(
    file: options.LabFile = None,
    site: options.SiteOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Draft a lab file, from your environments if you have any."""
    from envkit.compat.selection import newest_for_nodes
    from envkit.compat.verdict import Target
    from envkit.envs.catalog import everything
    from envkit.onboarding.lab_file import lab_path
    from envkit.onboarding.maintainer import draft
    from envkit.sites.targets import nodes_for
    from envkit.system.files import write_new

    path, profile = lab_path(file), options.the_site(site)
    if os.path.lexists(path):
        raise EnvkitError(f"{path} exists, and was left alone.", "Edit it, or name another file.")
    nodes = nodes_for(Target(), profile, is_site_named=bool(site)).targets
    text = draft(
        everything(), profile, newest_for_nodes(options.the_matrix(), "tf-gpu", nodes).name
    )
    if not dry_run:
        write_new(path, text)
    if as_json:
        output.print_json({"path": path, "content": text, "written": not dry_run})
    else:
        typer.echo(text, nl=False)
        output.note(f"\n{'Would write' if dry_run else 'Wrote'} {path}")


@app.command()
def check(file: options.LabFile = None, as_json: options.Json = False) -> None:
    """Validate a lab file, with no network. Exits 1 if its lock is outdated."""
    from envkit.onboarding import maintainer as maintaining

    planner = _planner(file)
    plans, doubts = dict(maintaining.check(planner)), list(maintaining.doubts(planner))
    for doubt in doubts:
        output.warn(doubt)
    if as_json:
        envs = [
            {"name": name, "entry": plan and plan.entry.name, "locked": bool(planner.lock(name))}
            for name, plan in plans.items()
        ]
        output.print_json(
            {"ok": not planner.outdated, "path": planner.lab.path, "envs": envs, "warnings": doubts}
        )
    for name, plan in plans.items() if not as_json else ():
        what = f"{plan.entry.name}, {plan.kind}" if plan else "its modules were not checked"
        state = (
            "locked" if planner.lock(name) else "outdated lock" if planner.locks else "not locked"
        )
        output.say(f"{name}: {what}; {state}")
    if planner.outdated:
        output.warn("The lock is outdated. Run: envkit lab lock")
        raise typer.Exit(1)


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
    from envkit.cli.progress import showing_progress
    from envkit.onboarding import maintainer as maintaining
    from envkit.onboarding.lab_lock import lock_path
    from envkit.sites.node import require_linux_x86_64

    require_linux_x86_64()
    planner = _planner(file, prefix)
    names, path = maintaining.to_lock(planner, upgrade=upgrade), lock_path(planner.lab)
    if not dry_run:
        with showing_progress() as progress:
            maintaining.lock(planner, progress, upgrade=upgrade)
    if as_json:
        output.print_json({"path": path, "locked": names})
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
    from envkit.activation.modulefile import publish
    from envkit.cli.progress import showing_progress
    from envkit.onboarding import maintainer as maintaining
    from envkit.sites.node import require_linux_x86_64
    from envkit.workflows.create import create

    require_linux_x86_64()
    planner, rows = _planner(file), []
    if planner.outdated:
        raise EnvkitError("The lock is outdated.", "First run: envkit lab lock")
    for name, plan in list(maintaining.shared_plans(planner)):
        path = planner.shared_path(name)
        if plan and (dropped := maintaining.dropped_by(plan)):
            output.warn(f"{name} loses what the lab file does not list: {', '.join(dropped)}")
        if plan and not dry_run:
            with showing_progress() as progress:
                publish(create(plan, progress).record)
        rows.append({"name": name, "path": path, "built": bool(plan) and not dry_run})
        if not as_json:
            verb = "Would build" if dry_run else "Built"
            output.say(f"{verb} {path}" if plan else f"{path} is current.")
    if as_json:
        output.print_json(rows)


@app.command()
def script(
    file: options.LabFile = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="WHEEL|URL", help="The envkit to install. Default: install.source."
        ),
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Write a script that onboards an account with nothing installed."""
    from envkit.onboarding.join_script import join_script_text, require_replaceable
    from envkit.system.files import write_new

    text = join_script_text(_planner(file), source)
    if path:
        require_replaceable(path, text)
    if path and not dry_run:
        write_new(path, text, executable=True)
    if as_json:
        output.print_json({"path": path, "script": text})
    elif path:
        output.say(f"{'Would write' if dry_run else 'Wrote'} {path}")
    else:
        typer.echo(os.fsencode(text), nl=False)
