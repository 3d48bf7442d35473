"""Define `envkit onboard`."""

import shlex
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.findings import conclusion, print_finding
from envkit.cli.progress import showing_progress
from envkit.cli.schemas import lab as schemas
from envkit.cli.schemas.doctor import check_results
from envkit.cli.shell import login_shell, parse_shell, source_command
from envkit.compat.matrix import load_configured_matrix
from envkit.errors import INTERRUPTED
from envkit.exports.examples import starter_of
from envkit.onboarding.member import Member, Step, StepState
from envkit.onboarding.onboard import plan_onboarding, run_steps
from envkit.onboarding.undo import plan_undo
from envkit.sites.schedulers import SCHEDULERS


def onboard(
    file: options.LabFile = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Undo the onboarding. Your own changes stay.")
    ] = False,
    prefix: options.LabPrefix = None,
    shell: Annotated[
        str | None,
        typer.Option(
            metavar="bash|zsh|sh|tcsh|fish",
            help="Shell whose start-up file is set up. Default: your login shell.",
        ),
    ] = None,
    no_doctor: Annotated[
        bool, typer.Option("--no-doctor", help="Skip the doctor, and its wait for a GPU.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.Yes = False,
) -> None:
    """Set up your account from a lab's file. Run it again when that changes."""
    if undo:
        _undo(dry_run=dry_run, as_json=as_json, yes=yes)
        return
    shell = parse_shell(shell) if shell else login_shell()
    matrix = load_configured_matrix()
    member, steps = plan_onboarding(file, matrix, prefix, shell, with_doctor=not no_doctor)
    output.note(f"Site: {member.planner.site.title}\nPrefix: {member.planner.prefix}")
    _show_plan(steps, member.warnings, as_json)
    states = _confirm_and_run(steps, dry_run=dry_run, yes=yes)
    is_ok = not {"failed", "stopped"} & set(states.values())
    if as_json:
        output.print_json(
            schemas.Onboarded(
                steps=_step_documents(steps, states),
                prefix=member.planner.prefix,
                environments=_environment_documents(member),
                warnings=member.warnings,
                next=_next_commands(member),
                ok=is_ok,
            )
        )
    elif not dry_run:
        _conclude(member, needs_new_login="shell" in states)
    if "stopped" in states.values():
        raise typer.Exit(INTERRUPTED)
    if not is_ok:
        raise typer.Exit(1)


def _undo(*, dry_run: bool, as_json: bool, yes: bool) -> None:
    steps, kept = plan_undo()
    _show_plan(steps, kept, as_json)
    states = _confirm_and_run(steps, dry_run=dry_run, yes=yes)
    if as_json:
        output.print_json(schemas.Undone(steps=_step_documents(steps, states), ok=True, kept=kept))
    elif states:
        output.say("Undone. Shells that are open keep the block's variables until you log out.")


def _show_plan(steps: list[Step], warnings: list[str], as_json: bool) -> None:
    for number, step in enumerate(steps, 1):
        typer.echo(output.wrapped(step.summary, " " * 4, first=f"{number:2}. "), err=as_json)
        for line in step.detail.splitlines():
            typer.echo(f"      {line}", err=as_json)
    if not steps:
        typer.echo("There is nothing to do.", err=as_json)
    for warning in warnings:
        output.warn(warning)


def _confirm_and_run(steps: list[Step], *, dry_run: bool, yes: bool) -> dict[str, StepState]:
    if dry_run or not steps:
        return {}
    output.confirm("Go ahead?", yes=yes)
    return run_steps(steps, showing_progress, output.print_error)


def _step_documents(steps: list[Step], states: dict[str, StepState]) -> list[schemas.Step]:
    return [
        schemas.Step(id=s.id, summary=s.summary, detail=s.detail, state=states.get(s.id, "planned"))
        for s in steps
    ]


def _environment_documents(member: Member) -> list[schemas.OnboardedEnvironment]:
    return [
        schemas.OnboardedEnvironment(
            name=each.name,
            entry=each.entry.name,
            path=each.path,
            findings=check_results(member.findings.get(each.name, [])),
        )
        for each in member.environments
    ]


def _conclude(member: Member, *, needs_new_login: bool) -> None:
    for name, findings in member.findings.items():
        output.say(f"\n{name}: {conclusion(findings)}")
        for finding in findings:
            if finding.is_fault or finding.check in ("training", "job"):
                print_finding(finding, None, False)
    if welcome := member.planner.lab.file.welcome.strip():
        # It is the lab's text, and no instruction to the terminal.
        output.say("\n" + "".join(c for c in welcome if c.isprintable() or c == "\n"))
    if needs_new_login:
        typer.echo("\nWhat to type next, after logging in again:")
    else:
        typer.echo("\nWhat to type next:")
    for line in _next_commands(member):
        typer.echo(f"  {line}")


def _next_commands(member: Member) -> list[str]:
    first = member.environments[0]
    lines = [source_command(first.path, member.shell), f"cd {shlex.quote(str(member.starter))}"]
    job = member.starter / f"{first.name}.sh"
    if job.exists():
        lines.append(f"{SCHEDULERS[member.planner.site.scheduler].submit_command} {job.name}")
    else:
        lines.append(f"python {starter_of(first.entry)[0]}")
    lines.append(f"envkit job {first.name} --time 2h --submit -- python YOUR_SCRIPT.py")
    return lines
