"""envkit onboard"""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.cli.activate import checked_shell, users_shell
from envkit.cli.findings import conclusion, print_finding
from envkit.errors import INTERRUPTED

if TYPE_CHECKING:
    from envkit.onboarding.member import Member, Step


def onboard(
    file: options.LabFile = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take it back. Your own changes stay.")
    ] = False,
    prefix: options.LabPrefix = None,
    shell: Annotated[
        str | None,
        typer.Option(metavar="bash|zsh|sh|tcsh|fish", help="Default: your login shell."),
    ] = None,
    no_doctor: Annotated[
        bool, typer.Option("--no-doctor", help="Skip the doctor, and its wait for a GPU.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.Yes = False,
) -> None:
    """Set up your account from a lab's file. Run it again when that changes."""
    from envkit.activation.shells import SHELLS
    from envkit.onboarding.journal import read_journal
    from envkit.onboarding.lab_file import read_lab
    from envkit.onboarding.member import Member
    from envkit.onboarding.onboarding import plan_steps
    from envkit.onboarding.planner import Planner
    from envkit.sites.node import require_linux_x86_64

    require_linux_x86_64()
    if undo:
        _undo(dry_run=dry_run, as_json=as_json, yes=yes)
        return
    login = os.path.basename(os.environ.get("SHELL", ""))
    shell = checked_shell(shell) if shell else login if login in SHELLS else users_shell()
    journal = read_journal()
    planner = Planner(
        read_lab(file), options.the_matrix(), journal.prefix if prefix is None else prefix
    )
    journal.prefix = planner.told_prefix and str(planner.prefix)
    member = Member(planner, journal, shell)
    steps = plan_steps(member, with_doctor=not no_doctor)
    output.note(f"Site: {member.planner.site.title}\nPrefix: {member.planner.prefix}")
    _show_plan(steps, member.warnings, as_json)
    states = dict.fromkeys((step.id for step in steps), "planned")
    if steps and not dry_run:
        output.confirm("Go ahead?", yes=yes)
        _run(steps, states)
    is_ok = not {"failed", "stopped"} & set(states.values())
    if as_json:
        output.print_json(_described(steps, states) | _outcome(member) | {"ok": is_ok})
    elif not dry_run:
        _conclude(member, is_new="shell" in states)
    raise typer.Exit(INTERRUPTED if "stopped" in states.values() else int(not is_ok))


def _undo(*, dry_run: bool, as_json: bool, yes: bool) -> None:
    from envkit.onboarding.journal import read_journal
    from envkit.onboarding.undo import undo_steps

    kept: list[str] = []
    steps = list(undo_steps(read_journal(), kept))
    _show_plan(steps, kept, as_json)
    states = dict.fromkeys((step.id for step in steps), "planned")
    if steps and not dry_run:
        output.confirm("Go ahead?", yes=yes)
        _run(steps, states)
    if as_json:
        output.print_json(_described(steps, states) | {"ok": True, "kept": kept})
    elif steps and not dry_run:
        output.say("Undone. Shells that are open keep the block's variables until you log out.")


def _show_plan(steps: "list[Step]", warnings: list[str], as_json: bool) -> None:
    for number, step in enumerate(steps, 1):
        typer.echo(output.wrapped(step.summary, " " * 4, first=f"{number:2}. "), err=as_json)
        for line in step.detail.splitlines():
            typer.echo(f"      {line}", err=as_json)
    if not steps:
        typer.echo("There is nothing to do.", err=as_json)
    for warning in warnings:
        output.warn(warning)


def _run(steps: "list[Step]", states: dict[str, str]) -> None:
    from envkit.cli.progress import showing_progress
    from envkit.errors import EnvkitError

    for number, step in enumerate(steps, 1):
        output.note(f"[{number}/{len(steps)}] {step.summary}")
        try:
            with showing_progress() as progress:
                step.run(progress)
            states[step.id] = "done"
        except (EnvkitError, KeyboardInterrupt) as error:
            if step.is_vital:
                raise
            states[step.id] = "failed" if isinstance(error, EnvkitError) else "stopped"
            if not isinstance(error, EnvkitError):
                return
            output.print_error(error)


def _described(steps: "list[Step]", states: dict[str, str]) -> dict[str, object]:
    return {
        "steps": [
            {
                "id": each.id,
                "summary": each.summary,
                "detail": each.detail,
                "state": states[each.id],
            }
            for each in steps
        ]
    }


def _outcome(member: "Member") -> dict[str, object]:
    environments = [
        {
            "name": each.name,
            "entry": each.entry.name,
            "path": each.path,
            "findings": member.findings.get(each.name, []),
        }
        for each in member.prospects
    ]
    return {
        "prefix": member.planner.prefix,
        "environments": environments,
        "warnings": member.warnings,
        "next": _next(member),
    }


def _conclude(member: "Member", *, is_new: bool) -> None:
    for name, findings in member.findings.items():
        output.say(f"\n{name}: {conclusion(findings)}")
        for finding in findings:
            if finding.status in ("warn", "fail") or finding.id.startswith(("training", "job")):
                print_finding(finding, None, False)
    if welcome := member.planner.lab.file.welcome.strip():
        # It is the lab's text, and no instruction to the terminal.
        output.say("\n" + "".join(c for c in welcome if c.isprintable() or c == "\n"))
    typer.echo(f"\nWhat to type next{', after logging in again' * is_new}:")
    for line in _next(member):
        typer.echo(f"  {line}")


def _next(member: "Member") -> list[str]:
    from envkit.cli.activate import source_at
    from envkit.exports.examples import starter_of
    from envkit.sites.recognition import SUBMIT_COMMANDS

    first = member.prospects[0]
    job: Path = member.starter / f"{first.name}.sh"
    submit = SUBMIT_COMMANDS.get(member.planner.site.scheduler, "bash")
    lines = [source_at(first.path, member.shell), f"cd {shlex.quote(str(member.starter))}"]
    lines += [f"{submit} {job.name}"] if job.exists() else [f"python {starter_of(first.entry)[0]}"]
    return [*lines, f"envkit job {first.name} --time 2h --submit -- python YOUR_SCRIPT.py"]
