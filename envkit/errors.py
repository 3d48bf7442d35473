"""Define the errors that reach the user as a message and an exit status."""

import difflib
from collections.abc import Iterable

INTERRUPTED = 130


class EnvkitError(Exception):
    """Says that an operation failed. `hint` is the next step, `detail` another program's words."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.detail = detail


class UsageError(EnvkitError):
    """Says that the command line is wrong, or an input cannot be read."""

    exit_status = 2


def did_you_mean(given: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choices and ends in a space, or else nothing."""
    nearest = difflib.get_close_matches(given[:100], list(choices), n=3)
    return f"Did you mean {' or '.join(nearest)}? " if nearest else ""
