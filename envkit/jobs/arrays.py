"""Read the arguments of an array's tasks."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envkit.errors import UsageError
from envkit.projects.project import printable
from envkit.system.inputs import read_text
from envkit.system.pasted import CURLY_QUOTES, DASHES, lookalike_hint, with_plain_spaces
from envkit.system.syntax import prepared
from envkit.system.text import lines_of

MAX_TASKS = 10_000
MAX_CHARACTERS = 10_000
_QUOTED = re.compile(r"""('[^']*'|"(?:[^"\\]|\\.)*"|\\.)""", re.S)
# Inside a word, they are an apostrophe or a hyphen that the user may mean.
_LOOKALIKE = re.compile(rf"(?:^|[\s=])-?([{CURLY_QUOTES}{DASHES}])")


def tasks_of(each: Sequence[str], array: str | None) -> list[list[str]]:
    """Return each task's arguments, from --each and then from --array."""
    tasks = [(f"--each {text[:60]!r}", text) for text in each]
    from_array = [] if array is None else _read_array(array)
    tasks += from_array
    if (array is not None and not from_array) or len(tasks) > MAX_TASKS:
        raise UsageError(
            f"An array has from 1 to {MAX_TASKS:,} tasks.",
            "Give --array a file with one task's arguments on each line, or a range like 0-9.",
        )
    return [_split(origin, text) for origin, text in tasks]


def _read_array(array: str) -> list[tuple[str, str]]:
    """List the origin and text of each task in a range of numbers, or in a file's lines."""
    if span := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", array):
        numbers = range(int(span[1]), int(span[2]) + 1)[: MAX_TASKS + 1]
        return [("--array", str(number)) for number in numbers]
    path = Path(array)
    return [
        (f"{array}, line {number},", text)
        for number, text in enumerate(lines_of(prepared(read_text(path), path)), 1)
        if with_plain_spaces(text).strip()[:1] not in ("", "#")
    ]


def _split(origin: str, text: str) -> list[str]:
    try:
        if len(text) > MAX_CHARACTERS or "\0" in text:
            raise ValueError(f"It is not text of under {MAX_CHARACTERS:,} characters")
        return shlex.split(_mended(origin, text))
    except ValueError as error:
        hint = "Write a task's arguments as you would in a shell."
        raise UsageError(f"{origin} cannot be split into arguments: {error}.", hint) from error


def _mended(origin: str, text: str) -> str:
    """Make the spaces outside quotes plain. Raise for what only looks like a quote or a dash."""
    pieces = _QUOTED.split(text)
    pieces[::2] = map(with_plain_spaces, pieces[::2])
    found = _LOOKALIKE.search("''".join(pieces[::2]))
    if found or text.lstrip().startswith("```"):
        hint = lookalike_hint(found[1] if found else "```")
        raise UsageError(
            f"{origin} would not be split as it looks.",
            f"{hint} If you mean it, put the argument in straight quotes.",
            printable(text),
        )
    return "".join(pieces)
