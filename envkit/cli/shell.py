"""Find the user's shell, and the line that activates an environment in it."""

import os
from pathlib import Path

import shellingham

from envkit.activation.shells import SHELLS
from envkit.errors import UsageError


def parse_shell(text: str) -> str:
    """Return the name of the shell that --shell gives, by name or by path."""
    shell = os.path.basename(text).lower()
    if shell not in SHELLS:
        raise UsageError(f"There is no activation for {shell!r}.", f"Use {', '.join(SHELLS)}.")
    return shell


def current_shell() -> str:
    """Name the shell that started envkit, or `sh` if it is none that envkit knows."""
    try:
        shell = str(shellingham.detect_shell()[0])
    except shellingham.ShellDetectionFailure:
        shell = os.path.basename(os.environ.get("SHELL", ""))
    return shell if shell in SHELLS else "sh"


def login_shell() -> str:
    """Name the shell of $SHELL, or else the current one."""
    shell = os.path.basename(os.environ.get("SHELL", ""))
    return shell if shell in SHELLS else current_shell()


def source_command(environment: Path, shell: str | None = None) -> str:
    """Return the line that activates an environment, by default in the current shell."""
    shell = shell or current_shell()
    family = SHELLS[shell]
    verb = "." if shell in ("sh", "dash", "ksh") else "source"
    return f"{verb} {family.quote(str(environment / family.script))}"
