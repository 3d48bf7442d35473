"""Rejoin the lines that a terminal, a pager or a mail program has wrapped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

MIN_WIDTH, MAX_WIDTH = 40, 250
MAX_PIECES = 20
# What a message starts with, perhaps after a task's rank: a time stamp, or a part of a traceback.
_NEW_MESSAGE = re.compile(
    r"\s*(\d+: )?(\[?\d{4}-\d\d-\d\d[ T]|[IWEF]\d{4} |Traceback \(|File \"|Epoch \d)"
)


@dataclass(frozen=True)
class WrappedLine:
    """Holds what was probably one line."""

    index: int
    """Of its first piece, from 0."""
    pieces: list[str]
    text: str


def wrapped_lines(text: str, phrases: str) -> Iterator[WrappedLine]:
    """Yield each run of lines in which the next word would not have fitted on the line before.

    The width is that of the longest line that could have been broken. `phrases`, in lower case,
    are those that the caller looks for.
    """
    lines = text.replace("\r\n", "\n").split("\n")
    width = max((len(line) for line in lines if " " in line.strip()), default=0)
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        return
    start = 0
    for end, following in enumerate([*lines[1:], ""], 1):
        if end - start < MAX_PIECES and _continues(lines[end - 1], following, width):
            continue
        if end - start > 1:
            pieces = lines[start:end]
            yield WrappedLine(start, pieces, _joined(pieces, width, phrases))
        start = end


def _continues(line: str, following: str, width: int) -> bool:
    words = following.split(maxsplit=1)
    if not words or not line.strip() or max(len(line), len(following)) > 2 * MAX_WIDTH:
        return False
    return len(line) + 1 + len(words[0]) > width and not _NEW_MESSAGE.match(following)


def _joined(pieces: list[str], width: int, phrases: str) -> str:
    text = pieces[0].strip()
    for before, after in pairwise(pieces):
        if _broke_at_space(before, after, width, phrases):
            text += " "
        text += after.strip()
    return text


def _broke_at_space(before: str, after: str, width: int, phrases: str) -> bool:
    if before[-1].isspace() or after[0].isspace():
        return True
    if len(before) != width:
        return not re.search(r"\w-\Z", before)
    # A full line ends inside a word if a terminal broke it, and after one if a mail program did.
    end, start = before[-3:].lower(), after[:3].lower()
    return end + start not in phrases and (f"{end} {start}" in phrases or end[-1] in ":,")
