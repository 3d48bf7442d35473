"""The arguments of an array's tasks."""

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
    """`array` is a file with one task on each line, or a range of numbers to pass to them."""
    lines = [(f"--each {text[:60]!r}", text) for text in each]
    span = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", array or "")
    if span:
        numbers = range(int(span[1]), int(span[2]) + 1)[: MAX_TASKS + 1]
        lines += [("--array", str(number)) for number in numbers]
    elif array is not None:
        numbered = enumerate(lines_of(read_text(Path(array))), 1)
        useful = [(n, text) for n, text in numbered if text.strip() and text.lstrip()[0] != "#"]
        lines += [(f"{array}, line {number},", text) for number, text in useful]
    if (array is not None and len(lines) == len(each)) or len(lines) > MAX_TASKS:
        raise UsageError(
            f"An array has from 1 to {MAX_TASKS:,} tasks.",
            "Give --array a file with one task's arguments on each line, or a range like 0-9.",
        )
    return [_split(where, text) for where, text in lines]


def _split(where: str, text: str) -> list[str]:
    try:
        if len(text) > MAX_CHARACTERS or "\0" in text:
            raise ValueError(f"It is not text of under {MAX_CHARACTERS:,} characters")
        return shlex.split(text)
    except ValueError as error:
        hint = "Write a task's arguments as you would in a shell."
        raise UsageError(f"{where} cannot be split into arguments: {error}.", hint) from error
