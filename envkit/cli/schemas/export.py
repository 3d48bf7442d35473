"""Define the JSON documents of `envkit export` and `envkit lock`."""

from pathlib import Path

import msgspec


class ExportDocument(msgspec.Struct, frozen=True, kw_only=True):
    """Report an export. Either `path` or `content` is null."""

    name: str
    format: str
    path: Path | None
    content: str | None


class LockItem(msgspec.Struct, frozen=True, kw_only=True):
    """Report one lock in the array that `envkit lock` prints."""

    entry: str
    path: Path
