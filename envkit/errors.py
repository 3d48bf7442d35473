"""The errors that reach the user as a message and an exit status."""

import difflib
from collections.abc import Iterable

INTERRUPTED = 130


class EnvkitError(Exception):
    """An operation failed. `hint` is the next step, `detail` another program's own words."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.detail = detail


class UsageError(EnvkitError):
    """Wrong usage or unreadable input."""

    exit_status = 2


def did_you_mean(typed: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choices and ends in a space, or nothing."""
    nearest = difflib.get_close_matches(typed[:100], list(choices), n=3)
    return f"Did you mean {' or '.join(nearest)}? " if nearest else ""
