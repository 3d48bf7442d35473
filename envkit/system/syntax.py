"""Hold what the parsers of all text formats share: limits, and errors that show the line."""

import re
from pathlib import Path

from envkit.errors import UsageError
from envkit.system.pasted import lookalike_hint, without_fence

MAX_LINES = 250_000
MAX_VALUES = 500_000
MAX_DEPTH = 20
# Also inside strings: versions become numbers later, and Python refuses to convert long ones.
MAX_DIGITS = 100
MAX_SHOWN_CHARACTERS = 200
_LONG_NUMBER = re.compile(f"[0-9]{{{MAX_DIGITS + 1}}}")


def prepared(text: str, path: Path) -> str:
    """Return a file's text with LF line ends and no Markdown fence. Raise if it is past a limit."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise UsageError(
            f"Cannot read {path}: it is past the limit of {MAX_LINES:,} lines.",
            "Check that it is the file that you meant.",
        )
    if number := _LONG_NUMBER.search(text):
        raise long_number_error(path, line_at(text, number.start()))
    return without_fence(text)


def require_content(text: str, path: Path) -> None:
    """Raise if a file is empty, as a failed export or a full disk leaves it."""
    if not text.strip():
        raise UsageError(
            f"Cannot read {path}: it is empty.", "Write it again, or restore it from a copy."
        )


def line_at(text: str, position: int) -> int:
    """Return the number of the line that holds a position."""
    return text.count("\n", 0, position) + 1


def line_of(text: str, number: int) -> str:
    """Return the line with a number, which is empty past the end."""
    return "".join(text.split("\n", number)[number - 1 : number])


def long_number_error(path: Path, line: int) -> UsageError:
    return UsageError(
        f"Cannot read {path}, line {line}: a number is past the limit of {MAX_DIGITS} digits.",
        "Correct that line.",
    )


def nesting_error(path: Path, line: int) -> UsageError:
    return UsageError(
        f"Cannot read {path}, line {line}: it is nested too deeply, "
        f"past the limit of {MAX_DEPTH} levels.",
        "Correct that line.",
    )


def syntax_error(
    path: Path, text: str, line: int, column: int, problem: str, hint: str = "Correct that line."
) -> UsageError:
    """Make the error for where a parser stopped, counted from 1. A lookalike there is named."""
    content = line_of(text, line)
    code = re.split(r"(?:^|\s)#", content, maxsplit=1)[0]
    # A string that a curly quote fails to close is noticed only at the end of its line.
    suspects = (content[column - 1 : column], code[:1000])
    hint = next(filter(None, map(lookalike_hint, suspects)), hint)
    return UsageError(f"Cannot read {path}, line {line}: {problem}.", hint, _shown(content))


def _shown(line: str) -> str:
    """Shorten a line, and hide control characters and whatever may hold credentials."""
    short = re.sub(r"(?<=://)[^\s\"']+|[^\s\"'/]+@(?=\w)", "***", line[:1000])
    short = short.strip()[:MAX_SHOWN_CHARACTERS]
    return "".join(character if character.isprintable() else " " for character in short)
