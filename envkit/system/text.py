"""Split text into lines, and fill in templates."""

import re
from collections.abc import Mapping
from pathlib import Path


def lines_of(text: str) -> list[str]:
    """Split text at line endings only. `splitlines` also splits at form feeds and the like."""
    return re.split(r"\r\n|\r|\n", text)


def fill_template(template: Path, fields: Mapping[str, str]) -> str:
    """Fill in each `@field@` of a template once, so that a value that looks like one stays text."""
    text = template.read_text(encoding="utf-8")
    return re.sub(r"@([a-z]+)@", lambda match: fields[match[1]], text)
