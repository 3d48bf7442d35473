"""envkit activate"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError, UsageError

if TYPE_CHECKING:
    from envkit.envs.record import EnvRecord


def activate(
    name: options.OptionalName = None,
    shell: Annotated[
        str | None,
        typer.Option(metavar="bash|zsh|sh|tcsh|fish", help="Default: the shell that you are in."),
    ] = None,
) -> None:
    """Print the command that enters an environment.

    \b
    bash, zsh, sh   eval "$(envkit activate NAME)"
    tcsh            eval "`envkit activate NAME`"
    fish            envkit activate NAME | source

    `source PATH/activate` does the same without envkit, and `deactivate` leaves.
    """
    from envkit.activation.runner import require_activatable
    from envkit.activation.shells import SHELLS

    try:
        shell = checked_shell(shell) if shell else users_shell()
        record = options.chosen_environment(name)
        require_activatable(record, SHELLS[shell].script)
    except EnvkitError:
        # `eval` of nothing succeeds, and a job would go on without its environment.
        if not sys.stdout.isatty():
            typer.echo("false")
        raise
    if sys.stdout.isatty():
        output.note("A program cannot change the shell that started it. Type this:")
    typer.echo(source_command(record, shell))


def checked_shell(typed: str) -> str:
    from envkit.activation.shells import SHELLS

    shell = os.path.basename(typed).lower()
    if shell not in SHELLS:
        raise UsageError(f"There is no activation for {shell!r}.", f"Use {', '.join(SHELLS)}.")
    return shell


def users_shell() -> str:
    import shellingham

    from envkit.activation.shells import SHELLS

    try:
        shell = str(shellingham.detect_shell()[0])
    except shellingham.ShellDetectionFailure:
        shell = os.path.basename(os.environ.get("SHELL", ""))
    return shell if shell in SHELLS else "sh"


def source_command(record: "EnvRecord", shell: str) -> str:
    return source_at(record.path, shell)


def source_at(path: Path, shell: str) -> str:
    from envkit.activation.shells import SHELLS

    family = SHELLS[shell]
    verb = "." if shell in ("sh", "dash", "ksh") else "source"
    return f"{verb} {family.quote(str(path / family.script))}"
