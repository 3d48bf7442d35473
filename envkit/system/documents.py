"""Read and write envkit's versioned TOML and JSON documents."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from envkit.errors import UsageError, did_you_mean

MAX_BYTES = 4_000_000
CORRECT_IT = "Correct the file, or restore it from a copy."

T = TypeVar("T")


def read_document(path: Path, shape: type[T], *, newest: int) -> T:
    """Read a TOML or JSON file as `shape`. `newest` is the highest format version to accept."""
    return converted(read_tables(path, newest=newest), shape, path)


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a text file of limited size, in UTF-8 or UTF-16."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES // 1_000_000} MB")
        # Given bytes, json's helper recognises a BOM and UTF-16 as Windows editors write them.
        return content.decode(json.detect_encoding(content), errors)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"Cannot read {path}: {error}.", "Save it as UTF-8.") from error
    except ValueError as error:
        raise UsageError(f"Cannot read {path}: {error}.", "Check the path.") from error


def read_tables(path: Path, *, newest: int) -> dict[str, Any]:
    """Read a TOML or JSON file, checking only its format version."""
    return tables_in(read_text(path), path, newest=newest)


def tables_in(text: str, path: Path, *, newest: int) -> dict[str, Any]:
    """Parse the text of a TOML or JSON file, and check its format version."""
    hint = CORRECT_IT
    try:
        data = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
        version = data.get("version") if isinstance(data, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"it needs a format version at the top: version = {newest}")
        if version > newest:
            hint = "Upgrade envkit."
            raise ValueError(f"its format is version {version}, and this envkit reads {newest}")
        return dict(data)
    except RecursionError as error:
        raise UsageError(f"Cannot read {path}: it is nested too deeply.", hint) from error
    except ValueError as error:
        raise UsageError(f"Cannot read {path}: {error}.", hint) from error


def converted(tables: dict[str, Any], shape: type[T], path: Path) -> T:
    """Validate a file's tables as `shape`, suggesting a key for one that is misspelt."""
    try:
        return msgspec.convert(tables, shape)
    except msgspec.ValidationError as error:
        # msgspec's error has no attribute for the field.
        unknown = re.search(r"unknown field `(.*?)`", str(error))
        suggestion = did_you_mean(unknown[1].lower(), _keys_of(shape)) if unknown else ""
        raise UsageError(f"Cannot read {path}: {error}.", suggestion + CORRECT_IT) from error


def _keys_of(shape: type) -> set[str]:
    _, tables = msgspec.json.schema_components([shape])
    return {key for table in tables.values() for key in table.get("properties", ())}


def as_toml(document: object) -> bytes:
    """Encode a document as TOML."""
    return msgspec.toml.encode(document)


def as_json(document: object) -> bytes:
    """Encode a document as indented JSON. Digests are taken of these exact bytes."""
    return json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=2).encode() + b"\n"
