"""Define `envkit run`."""

from typing import Annotated

import typer

from envkit.cli import options
from envkit.cli.progress import Lines
from envkit.envs.catalog import find
from envkit.errors import UsageError
from envkit.workflows.run import exec_in_environment


def run(
    name: options.Name,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- CMD...", help="The command and its arguments.")
    ] = None,
) -> None:
    """Run a command in an environment, and return its exit status."""
    words = command or []
    if words[:1] == ["--"]:
        words = words[1:]
    if not words or words[0].startswith("-"):
        raise UsageError(
            "It needs an environment's name, then a command.",
            "Like: envkit run tf-2.4-gpu -- python",
        )
    exec_in_environment(find(name), words, Lines())
