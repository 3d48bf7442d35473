"""Parse YAML into nodes, which keep each value's line and its text: 3.10 stays 3.10."""

from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from envkit.errors import UsageError
from envkit.projects.origin import FileLine

MAX_DEPTH = 20
MAX_VALUES = 500_000
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def compose(text: str, path: Path) -> Node | None:
    """Parse a YAML document of limited size. Return None if it is empty."""
    try:
        _require_small(text, path)
        root: Node | None = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is not YAML")
        raise UsageError(
            f"{FileLine(path, mark.line + 1) if mark else path}: {problem}.",
            "Correct that line, or the one before. YAML is indented with spaces, never tabs.",
        ) from error
    return root


def _require_small(text: str, path: Path) -> None:
    """Raise if a document is too large with its aliases expanded, as a few lines can be."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, count))
            # An alias inside what it names has no end.
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > MAX_VALUES or len(open_collections) > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise UsageError(
                f"{FileLine(path, line)} is past the limit of {MAX_VALUES:,} "
                f"values, aliases included, or of {MAX_DEPTH} levels.",
                "List the packages plainly.",
            )


def line_of(node: Node, path: Path) -> FileLine:
    """Return where a node starts."""
    return FileLine(path, node.start_mark.line + 1)


def mapping_of(node: Node | None, path: Path) -> dict[str, Node]:
    """Return a mapping's values by their keys, in lower case. Raise if it is no mapping."""
    if node is None or _is_empty(node):
        return {}
    if not isinstance(node, MappingNode):
        raise UsageError(f"{line_of(node, path)}: it should be `key: value` here.", "Correct it.")
    values = {}
    for key, value in node.value:
        if (name := text_of(key, path).lower()) in values:
            raise UsageError(f"{line_of(key, path)}: `{name}` is there twice.", "Join the two.")
        values[name] = value
    return values


def items_of(node: Node | None, path: Path) -> list[Node]:
    """Return a list's items that are not empty. Raise if it is no list."""
    if node is None or _is_empty(node):
        return []
    if not isinstance(node, SequenceNode):
        hint = "Start each item with a dash and a space."
        raise UsageError(f"{line_of(node, path)}: it should be a list here.", hint)
    return [each for each in node.value if not _is_empty(each)]


def text_of(node: Node | None, path: Path) -> str:
    """Return a scalar as it is written. Raise if it is no scalar."""
    if node is not None and not isinstance(node, ScalarNode):
        hint = "Check its indentation, and that it has no colon followed by a space."
        raise UsageError(f"{line_of(node, path)}: it should be plain text here.", hint)
    return str(node.value).strip() if node else ""


def _is_empty(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag.endswith(":null")
