"""Read the arguments of an array's tasks."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envkit.errors import UsageError
from envkit.system.documents import read_text
from envkit.system.text import lines_of

MAX_TASKS = 10_000
MAX_CHARACTERS = 10_000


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
    return [
        (f"{array}, line {number},", text)
        for number, text in enumerate(lines_of(read_text(Path(array))), 1)
        if text.strip() and not text.lstrip().startswith("#")
    ]


def _split(origin: str, text: str) -> list[str]:
    try:
        if len(text) > MAX_CHARACTERS or "\0" in text:
            raise ValueError(f"It is not text of under {MAX_CHARACTERS:,} characters")
        return shlex.split(text)
    except ValueError as error:
        hint = "Write a task's arguments as you would in a shell."
        raise UsageError(f"{origin} cannot be split into arguments: {error}.", hint) from error
