"""Parse TOML. Every reader comes through here, as tomllib has no limits of its own."""

import re
import tomllib
from pathlib import Path
from typing import Any

from envkit.errors import UsageError
from envkit.system.pasted import with_plain_spaces
from envkit.system.syntax import (
    MAX_DEPTH,
    MAX_DIGITS,
    MAX_VALUES,
    line_at,
    long_number_error,
    nesting_error,
    prepared,
    syntax_error,
)

# Closing quotes are optional, so that no match fails and the search stays linear.
_STRING_OR_COMMENT = re.compile(
    r'("""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"{0,5}'
    r"|'''[\s\S]*?(?:'{3,5}|\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\n]*'?"
    r"|#.*)"
)
# tomllib's time and memory grow with the square of a key's parts.
_DEEP_KEY = re.compile(rf"\.(?:[\w \t-]*\.){{{MAX_DEPTH - 1}}}")
# In any base, and with underscores.
_LONG_NUMBER = re.compile(rf"[0-9]\w{{{MAX_DIGITS}}}")
# Before Python 3.14, the error has no attributes for its position.
_POSITION = re.compile(r"(.*?)(?: \(at (?:line (\d+), column (\d+)|end of document)\))?", re.S)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parse a TOML document of limited size. `path` is for messages."""
    # Strings and comments are at the odd places, and stay as they are.
    pieces = _STRING_OR_COMMENT.split(prepared(text, path))
    if not text.isascii():
        pieces[::2] = map(with_plain_spaces, pieces[::2])
    text = "".join(pieces)
    pieces[1::2] = ["\n" * piece.count("\n") for piece in pieces[1::2]]
    _require_small("".join(pieces), path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = _POSITION.fullmatch(str(error))
        assert found
        line = int(found[2] or line_at(text, len(text.rstrip())))
        raise syntax_error(path, text, line, int(found[3] or 1), found[1][:200]) from error


def _require_small(structure: str, path: Path) -> None:
    """Raise if a document is past a limit. `structure` is its text less strings and comments."""
    if key := _DEEP_KEY.search(structure):
        raise nesting_error(path, line_at(structure, key.start()))
    if number := _LONG_NUMBER.search(structure):
        raise long_number_error(path, line_at(structure, number.start()))
    if sum(map(structure.count, "=,.[{")) > MAX_VALUES:
        raise UsageError(
            f"Cannot read {path}: it is past the limit of {MAX_VALUES:,} values.",
            "Check that it is the file that you meant.",
        )
    depth = 0
    for bracket in re.finditer(r"[][{}]", structure):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MAX_DEPTH:
            raise nesting_error(path, line_at(structure, bracket.start()))
        if depth < 0:
            # tomllib stops here too, and says why.
            return
