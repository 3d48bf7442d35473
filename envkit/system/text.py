"""Lines and templates."""

import re
from collections.abc import Mapping
from pathlib import Path


def lines_of(text: str) -> list[str]:
    # Not splitlines, which also splits at form feeds and the like.
    return re.split(r"\r\n|\r|\n", text)


def filled(template: Path, fields: Mapping[str, str]) -> str:
    """Each `@field@` is replaced once, so a value that looks like one stays text."""
    text = template.read_text(encoding="utf-8")
    return re.sub(r"@([a-z]+)@", lambda place: fields[place[1]], text)
