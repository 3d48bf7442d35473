"""Read YAML's nodes, which keep each value's line and its text: 3.10 stays 3.10."""

from pathlib import Path

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from envkit.errors import UsageError
from envkit.projects.origin import FileLine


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
