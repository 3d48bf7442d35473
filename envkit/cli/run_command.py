"""envkit run"""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options
from envkit.errors import UsageError


def run(
    name: options.Name,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- CMD...", help="The command and its arguments.")
    ] = None,
) -> None:
    """Run a command in an environment, and return its exit status."""
    from envkit.activation.runner import activated_command, require_activatable
    from envkit.envs.catalog import find

    words = command or []
    words = words[1:] if words[:1] == ["--"] else words
    if not words or words[0].startswith("-"):
        raise UsageError(
            "It needs an environment's name, then a command.",
            "Like: envkit run tf-2.4-gpu -- python",
        )
    script = require_activatable(find(name))
    if any(variable.startswith("SGE_") for variable in os.environ):
        _keep_to_grant(script)
    arguments = activated_command(script, words)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(arguments[0], arguments)


def _keep_to_grant(script: Path) -> None:
    """Hide other jobs' GPUs from the command, as a job script does."""
    from envkit.activation.runner import activated_command
    from envkit.sites.grant import read_grant
    from envkit.system.probe import run_probe

    python = activated_command(script, ["python", "-S"])
    grant = read_grant(
        lambda probe, request, limit: run_probe(python, probe, request, timeout=limit)
    )
    if grant and grant.limits:
        os.environ.update(grant.limits)
