"""Parse YAML. Every reader comes through here, as aliases can make a small file endless."""

import re
from pathlib import Path
from typing import Any

import yaml

from envkit.errors import UsageError
from envkit.system.inputs import MAX_BYTES
from envkit.system.pasted import DASHES, with_plain_spaces
from envkit.system.syntax import (
    MAX_DEPTH,
    MAX_VALUES,
    line_at,
    line_of,
    nesting_error,
    prepared,
    syntax_error,
)

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
# Word processors turn the dash of a list's item into one of these. YAML would take it for text.
_ITEM_MARK = re.compile(f"^( *)[{DASHES}\u2022](?=[ \t])", re.M)
_HINT = "Correct that line, or the one before. YAML is indented with spaces, never tabs."


def parse_yaml(text: str, path: Path) -> yaml.Node | None:
    """Parse a YAML document of limited size into nodes. Return None if it is empty."""
    text = _ITEM_MARK.sub(r"\1-", with_plain_spaces(prepared(text, path)))
    if forbidden := yaml.reader.Reader.NON_PRINTABLE.search(text):
        position = forbidden.start()
        column = position - text.rfind("\n", 0, position)
        raise syntax_error(path, text, line_at(text, position), column, "it is not text")
    try:
        _require_small(text, path)
        root: yaml.Node | None = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise _located(error, text, path) from error
    return root


def load_yaml(text: str, path: Path) -> Any:
    """Parse a YAML document of limited size into plain values."""
    root = parse_yaml(text, path)
    try:
        return root and yaml.constructor.SafeConstructor().construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise _located(error, prepared(text, path), path) from error


def _located(error: yaml.MarkedYAMLError, text: str, path: Path) -> UsageError:
    mark = error.problem_mark
    # The scanner gives up on a key or a quoted text lines after its start, where the mistake is.
    # A tab is the mistake itself.
    is_tab = mark is not None and re.match(r" *\t", line_of(text, mark.line + 1))
    if isinstance(error, yaml.scanner.ScannerError) and error.context_mark and not is_tab:
        mark = error.context_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    return syntax_error(path, text, line, column, error.problem or "it is not YAML", _HINT)


def _require_small(text: str, path: Path) -> None:
    """Raise if a document is too large with its aliases expanded, as a few lines can be."""
    sizes: dict[str | None, tuple[int, int]] = {}
    open_collections: list[tuple[str | None, int, int]] = []
    values = characters = 0
    for event in yaml.parse(text, _Loader):
        size = (0, 0)
        if isinstance(event, yaml.ScalarEvent):
            size = sizes[event.anchor] = (1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, size)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, characters))
            # An alias inside what it names has no end.
            sizes[event.anchor] = (MAX_VALUES, 0)
            size = (1, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = open_collections.pop()
            sizes[anchor] = (values - values_before, characters - characters_before)
        values += size[0]
        characters += size[1]
        line = event.start_mark.line + 1 if event.start_mark else 1
        if len(open_collections) > MAX_DEPTH:
            raise nesting_error(path, line)
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise UsageError(
                f"Cannot read {path}, line {line}: with its aliases written out, it is past the "
                f"limit of {MAX_VALUES:,} values or {MAX_BYTES // 1_000_000} MB.",
                "List the values plainly.",
            )
