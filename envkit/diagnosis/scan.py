"""Find the lines that patterns match, in a stream of any size, in bounded memory.

Most lines of a long log differ only in their numbers. So lines are reduced to shapes, each new
shape is searched once for the patterns' literal parts, and only what has one meets a pattern.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from envkit.diagnosis.rules import literal_of

CHUNK_BYTES = 1 << 19
MAX_LINE_BYTES = 4096
MAX_SHAPE_BYTES = 8 << 20
MAX_LINES_OF_A_SHAPE = 50
MAX_HITS = 20
MAX_SHOWN_CHARACTERS = 300
_CAPITALS = bytes(range(ord("A"), ord("Z") + 1))
_SHAPE = bytes.maketrans(b"123456789" + _CAPITALS, b"0" * 9 + _CAPITALS.lower())
# A progress bar redraws itself with these.
_BREAKS = bytes.maketrans(b"\r\b", b"\n\n")
_COLOURS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Hit:
    """Holds a line that a pattern matched, and the values of its named groups."""

    source: str
    number: int
    line: str
    values: dict[str, str]

    @property
    def location(self) -> str:
        return f"{self.source}:{self.number}" if self.source else ""

    def __str__(self) -> str:
        line = self.line
        if len(line) >= MAX_SHOWN_CHARACTERS:
            line = f"{line[:MAX_SHOWN_CHARACTERS]}..."
        return f"{self.location}: {line}" if self.location else line


@dataclass
class Scanner:
    """Collects the hits of patterns over one or more streams."""

    patterns: Sequence[str]
    hits: defaultdict[str, list[Hit]] = field(default_factory=lambda: defaultdict(list))
    """The first few for each pattern."""
    is_empty: bool = True

    def __post_init__(self) -> None:
        self._by_literal: dict[bytes, list[str]] = defaultdict(list)
        for pattern in self.patterns:
            self._by_literal[literal_of(pattern).encode().translate(_SHAPE)].append(pattern)
        self._lines_left: dict[bytes, int] = {}
        self._candidates: dict[bytes, list[str]] = {}
        self._shape_bytes = 0

    def read(self, stream: BinaryIO, source: str) -> None:
        """Scan a stream, whose hits will name `source`."""
        first_number = 1
        for chunk in _chunks(stream):
            self.is_empty = self.is_empty and not chunk.strip()
            self._read_chunk(chunk, source, first_number)
            first_number += chunk.count(b"\n")

    def _read_chunk(self, chunk: bytes, source: str, first_number: int) -> None:
        broken = chunk.translate(_BREAKS)
        shapes = broken.translate(_SHAPE).split(b"\n")
        distinct = set(shapes)
        self._index_shapes(distinct)
        if not any(self._lines_left[shape] for shape in distinct):
            return
        start = counted = 0
        for shape in shapes:
            if self._lines_left[shape]:
                self._lines_left[shape] -= 1
                first_number += chunk.count(b"\n", counted, start)
                counted = start
                self._match(chunk[start : start + len(shape)], shape, source, first_number)
            start += len(shape) + 1

    def _index_shapes(self, shapes: set[bytes]) -> None:
        """Note, for each new shape, the patterns whose literal part it has."""
        if self._shape_bytes > MAX_SHAPE_BYTES:
            self._lines_left, self._candidates, self._shape_bytes = {}, {}, 0
        new = list(shapes - self._lines_left.keys())
        self._lines_left |= dict.fromkeys(new, 0)
        self._shape_bytes += sum(map(len, new)) + 100 * len(new)
        text = _COLOURS.sub(b"", b"\n".join(new))
        for literal, patterns in self._by_literal.items():
            wanted = [each for each in patterns if len(self.hits[each]) < MAX_HITS]
            index = end = 0
            while wanted and (found := text.find(literal, end)) >= 0:
                index += text.count(b"\n", end, found)
                end = text.find(b"\n", found)
                if end < 0:
                    end = len(text)
                self._candidates.setdefault(new[index], []).extend(wanted)
                self._lines_left[new[index]] = MAX_LINES_OF_A_SHAPE

    def _match(self, raw: bytes, shape: bytes, source: str, number: int) -> None:
        line = _COLOURS.sub(b"", raw[:MAX_LINE_BYTES]).decode(errors="replace").strip()
        for pattern in self._candidates[shape]:
            if len(self.hits[pattern]) < MAX_HITS and (found := re.search(pattern, line, re.I)):
                printable = "".join(each if each.isprintable() else " " for each in line)
                self.hits[pattern].append(Hit(source, number, printable, found.groupdict()))


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Yield chunks that end with a line, unless that line is too long.

    Zero bytes are dropped, so that UTF-16 reads as ASCII too.
    """
    rest = b""
    while data := stream.read(CHUNK_BYTES):
        data = rest + data.replace(b"\0", b"")
        cut = max(data.rfind(b"\n"), data.rfind(b"\r"), len(data) - MAX_LINE_BYTES) + 1
        rest = data[cut:]
        yield data[:cut]
    yield rest
