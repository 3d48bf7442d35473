"""Define how a long workflow reports what it is doing."""

from collections.abc import Sequence
from typing import Protocol


class Progress(Protocol):
    """Receives a workflow's reports. The command line shows them."""

    def say(self, text: str) -> None:
        """Report a step or a decision."""

    def warn(self, text: str) -> None:
        """Report something that the user may need to act on."""

    def transfer(self, name: str, done: int, total: int) -> None:
        """Report bytes fetched for a group of packages, of those not cached. Threads call this."""


def size_text(size: float) -> str:
    """Format a number of bytes for people."""
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def some_of(names: Sequence[object], limit: int = 5) -> str:
    """List a few names, and count the rest."""
    shown = ", ".join(map(str, names[:limit]))
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown
