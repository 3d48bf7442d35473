"""Keep one marked block in a shell's start-up file. The rest of the file keeps every byte."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.onboarding.journal import Block
from envkit.system.documents import MAX_BYTES
from envkit.system.outputs import rewriting

BEGIN, END = "# >>> envkit >>>", "# <<< envkit <<<"


def read_rc_file(path: Path) -> str:
    """Read a start-up file, which may be absent or in any encoding."""
    if not os.path.exists(path):
        return ""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise EnvkitError(f"{path} is not a file of under 4 MB.", "Move it away.")
    return os.fsdecode(path.read_bytes())


def write_rc_file(path: Path, text: str, mode: int = 0o666) -> None:
    """Replace a start-up file's text, keeping its links and mode. `mode` is for a new file."""
    with rewriting(path, new_mode=mode) as file:
        file.write(os.fsencode(text))


def remove_block(path: Path, block: Block) -> None:
    """Take the block out of a file. Delete the file if envkit made it, and it is now empty.

    A file that the member has linked since is theirs, and its other name must lose the block too.
    """
    before = read_rc_file(path)
    after = without_block(before, path, block)
    if after == before:
        return
    if block.made_file and not after and not path.is_symlink() and path.stat().st_nlink == 1:
        path.unlink()
    else:
        write_rc_file(path, after)


def has_block(text: str, path: Path) -> bool:
    """Tell whether a start-up file's text has envkit's block."""
    return _split(text, path) is not None


def with_block(text: str, path: Path, lines: Sequence[str], earlier: Sequence[str]) -> str:
    """Add or replace the block. Lines that the member wrote inside it come after the new one."""
    block = "".join(f"{line}\n" for line in (BEGIN, *lines, END))
    if parts := _split(text, path):
        return parts[0] + block + _members_lines(parts[1], (*earlier, *lines)) + parts[2]
    if lacks_line_end(text):
        text += "\n"
    return text + block


def without_block(text: str, path: Path, block: Block) -> str:
    """Take the block out, but for lines that the member wrote inside it."""
    parts = _split(text, path)
    if not parts:
        return text
    rest = _members_lines(parts[1], block.lines) + parts[2]
    if block.ended_line and not rest:
        return parts[0].removesuffix("\n")
    return parts[0] + rest


def lacks_line_end(text: str) -> bool:
    """Tell whether the last line has no newline."""
    return bool(text) and not text.endswith("\n")


def _members_lines(block: str, own: Sequence[str]) -> str:
    return "".join(line for line in re.findall(r".*\n", block) if line.rstrip() not in own)


def _split(text: str, path: Path) -> tuple[str, str, str] | None:
    """Split a file into what is before, inside and after the block, if it has one."""
    marks = list(re.finditer(rf"(?m)^[ \t]*({BEGIN}|{END})[ \t\r]*(\n|\Z)", text))
    if not marks:
        return None
    if [mark[1] for mark in marks] != [BEGIN, END]:
        raise EnvkitError(
            f"{path} does not have `{BEGIN}` and then `{END}`, once each. It was left alone.",
            "Delete what is left of envkit's block there, and run this again.",
        )
    begin, end = marks
    return text[: begin.start()], text[begin.end() : end.start()], text[end.end() :]
