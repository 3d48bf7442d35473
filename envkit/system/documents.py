"""Read and write envkit's versioned TOML and JSON documents."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from envkit.errors import UsageError, did_you_mean
from envkit.system.inputs import MAX_BYTES as MAX_BYTES
from envkit.system.inputs import read_text as read_text
from envkit.system.pasted import lookalike_hint
from envkit.system.syntax import prepared, require_content, syntax_error
from envkit.system.toml_text import parse_toml

CORRECT_IT = "Correct the file, or restore it from a copy."

T = TypeVar("T")


def read_document(path: Path, shape: type[T], *, newest: int) -> T:
    """Read a TOML or JSON file as `shape`. `newest` is the highest format version to accept."""
    return converted(read_tables(path, newest=newest), shape, path)


def read_tables(path: Path, *, newest: int) -> dict[str, Any]:
    """Read a TOML or JSON file, checking only its format version."""
    return tables_in(read_text(path), path, newest=newest)


def tables_in(text: str, path: Path, *, newest: int) -> dict[str, Any]:
    """Parse the text of a TOML or JSON file, and check its format version."""
    require_content(text, path)
    data = parse_json(text, path) if path.suffix == ".json" else parse_toml(text, path)
    version = data.get("version") if isinstance(data, dict) else None
    # People also write it as "1" or 1.0.
    number = re.fullmatch(r"([1-9][0-9]*)(\.0)?", str(version))
    if not number:
        raise UsageError(
            f"Cannot read {path}: it needs a format version at the top: version = {newest}.",
            CORRECT_IT,
        )
    if int(number[1]) > newest:
        raise UsageError(
            f"Cannot read {path}: its format is version {version}, and this envkit reads {newest}.",
            "Upgrade envkit.",
        )
    return {**data, "version": int(number[1])}


def parse_json(text: str, path: Path) -> Any:
    """Parse a JSON document of limited size. `path` is for messages."""
    text = prepared(text, path)
    try:
        return json.loads(text)
    except RecursionError as error:
        raise UsageError(f"Cannot read {path}: it is nested too deeply.", CORRECT_IT) from error
    except json.JSONDecodeError as error:
        raise syntax_error(path, text, error.lineno, error.colno, error.msg, CORRECT_IT) from error


def converted(tables: dict[str, Any], shape: type[T], path: Path) -> T:
    """Validate a file's tables as `shape`, suggesting a key for one that is misspelt."""
    try:
        return msgspec.convert(tables, shape)
    except msgspec.ValidationError as error:
        # msgspec's error has no attribute for the field.
        unknown = re.search(r"unknown field `(.*?)`", str(error))
        suggestion = did_you_mean(unknown[1].lower(), _keys_of(shape)) if unknown else ""
        if unknown and not suggestion and (keys := _keys_at(shape, str(error))):
            suggestion = f"The keys there are {', '.join(keys)}. "
        hint = hint_for_lookalike(error, tables) or suggestion + CORRECT_IT
        raise UsageError(f"Cannot read {path}: {without_regex(error)}.", hint) from error


def without_regex(error: msgspec.ValidationError) -> str:
    """Word a validation error, with a plain phrase in place of a pattern that was not matched."""
    phrase = "It is empty, or has a character that it may not"
    return re.sub(r"Expected `str` matching regex '.*'", phrase, str(error))


def hint_for_lookalike(error: msgspec.ValidationError, tables: Any) -> str | None:
    """Name the character in a rejected string that only looks right, if it has one."""
    # msgspec's error has no attribute for the place either, and it leaves out a dict's keys.
    values = [tables]
    for key, index in re.findall(r"\.([\w-]+)|\[(\d+|\.\.\.)\]", str(error).partition("`$")[2]):
        if index.isdigit():
            lists = [each for each in values if isinstance(each, list)]
            values = [each[int(index)] for each in lists if int(index) < len(each)]
        else:
            dicts = [each for each in values if isinstance(each, dict)]
            values = [value for each in dicts for name, value in each.items() if key in ("", name)]
    hints = (lookalike_hint(value[:1000]) for value in values if isinstance(value, str))
    return next(filter(None, hints), None)


def _keys_at(shape: type, error: str) -> list[str]:
    """List the keys of the table that a validation error is about."""
    info = msgspec.inspect.type_info(shape)
    for key, _ in re.findall(r"\.([\w-]+)|(\[[\d.]+\])", error.partition("`$")[2]):
        if key:
            fields = {each.encode_name: each.type for each in getattr(info, "fields", ())}
            info = fields.get(key, info)
        else:
            info = getattr(info, "value_type", None) or getattr(info, "item_type", info)
    return [each.encode_name for each in getattr(info, "fields", ())]


def _keys_of(shape: type) -> set[str]:
    _, tables = msgspec.json.schema_components([shape])
    return {key for table in tables.values() for key in table.get("properties", ())}


def as_toml(document: object) -> bytes:
    """Encode a document as TOML."""
    return msgspec.toml.encode(document)


def as_json(document: object) -> bytes:
    """Encode a document as indented JSON. Digests are taken of these exact bytes."""
    return json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=2).encode() + b"\n"
