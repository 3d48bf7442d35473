"""Define `envkit activate`."""

import sys
from typing import Annotated

import typer

from envkit.activation.runner import require_activatable
from envkit.activation.scripts import pin_earlier_build
from envkit.activation.shells import SHELLS
from envkit.cli import options, output
from envkit.cli.shell import current_shell, parse_shell, source_command
from envkit.errors import EnvkitError


def activate(
    name: options.OptionalName = None,
    shell: Annotated[
        str | None,
        typer.Option(
            metavar="bash|zsh|sh|tcsh|fish",
            help="Shell to print it for. Default: the one that you are in.",
        ),
    ] = None,
) -> None:
    """Print the command that enters an environment.

    \b
    bash, zsh, sh   eval "$(envkit activate NAME)"
    tcsh            eval "`envkit activate NAME`"
    fish            envkit activate NAME | source

    `source PATH/activate` does the same without envkit, and `deactivate` leaves.
    """
    try:
        shell = parse_shell(shell) if shell else current_shell()
        record = options.choose_environment(name)
        require_activatable(record, SHELLS[shell].script)
        pin_earlier_build(record)
    except EnvkitError:
        # `eval` of nothing succeeds, and a job would go on without its environment.
        if not sys.stdout.isatty():
            typer.echo("false")
        raise
    if sys.stdout.isatty():
        output.note("A program cannot change the shell that started it. Type this:")
    typer.echo(source_command(record.path, shell))
