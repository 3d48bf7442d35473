"""Mark a settings file that envkit writes into a build, so that an edit of it can be told."""

import hashlib
import re
from pathlib import Path

_MARK = re.compile(rb"# Hash of the lines above: ([0-9a-f]{16})\n\Z")


def with_hash(text: str) -> str:
    """End a file's text with a comment that holds its hash."""
    return f"{text}# Hash of the lines above: {_hash(text.encode(errors='surrogateescape'))}\n"


def is_as_written(path: Path) -> bool:
    """Tell whether a settings file is envkit's, and has not been edited."""
    content = path.read_bytes()
    if mark := _MARK.search(content):
        return mark[1].decode() == _hash(content[: mark.start()])
    # An earlier envkit wrote no hash, and only a heading that says that edits are overwritten.
    return content.startswith(b"# Written by envkit") and b"# Hash of" not in content


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
