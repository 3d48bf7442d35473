"""Print text and JSON. Results go to standard output, and all else to standard error."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

import typer

from envkit.errors import EnvkitError, UsageError


def print_json(document: object) -> None:
    """Print one of the documents in `schemas`, or a list of them."""
    from envkit.system.documents import as_json

    typer.echo(as_json(document), nl=False)


def width() -> int:
    """Return the terminal's width, or a width without limit if output goes elsewhere."""
    is_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    return max(40, shutil.get_terminal_size().columns) if is_terminal else sys.maxsize


def wrapped(text: str, indent: str = "", first: str | None = None) -> str:
    """Wrap prose on a terminal. Paths stay whole, and a log keeps one line for one message."""
    lines = text.splitlines() or [""]
    starts = [indent if first is None else first] + [indent] * (len(lines) - 1)
    return "\n".join(
        textwrap.fill(
            line,
            width(),
            initial_indent=start,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for start, line in zip(starts, lines, strict=True)
    )


def painted(text: str, colour: str) -> str:
    """Colour a word, unless $NO_COLOR is set."""
    if os.environ.get("NO_COLOR"):
        return text
    return typer.style(text, fg=colour, bold=True)


def say(text: str) -> None:
    """Print a result."""
    typer.echo(wrapped(text))


def note(text: str) -> None:
    """Print a remark on standard error."""
    typer.echo(wrapped(text), err=True)


def labelled(label: str, colour: str, text: str) -> None:
    """Print a remark after a coloured label."""
    line = wrapped(f"{label}: {text}")
    typer.echo(painted(label, colour) + line.removeprefix(label), err=True)


def warn(text: str) -> None:
    """Print a warning."""
    labelled("warning", "yellow", text)


def print_error(error: EnvkitError) -> None:
    """Print an error, another program's words about it, and the next step."""
    labelled("error", "red", error.message)
    if error.detail:
        typer.echo(textwrap.indent(error.detail, "  | "), err=True)
    if error.hint:
        # Never wrapped: a hint often ends in a command, which must survive being pasted.
        typer.echo(error.hint, err=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def print_fields(fields: Sequence[tuple[str, object]]) -> None:
    """Print labels and values, leaving out those whose value is empty."""
    width = max(len(label) for label, _ in fields) + 2
    for label, value in fields:
        if value:
            typer.echo(wrapped(str(value), " " * width, first=label.ljust(width)))


def confirm(question: str, *, yes: bool) -> None:
    """Ask before going on, unless --yes was given. Raise unless the answer is yes."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"{question} There is no terminal to ask on.", "Add --yes to go ahead.")
    if not typer.confirm(question, err=True):
        raise EnvkitError("Nothing was changed.")
