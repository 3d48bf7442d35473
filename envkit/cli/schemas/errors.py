"""Define the document that any command prints when it fails."""

from msgspec import Struct


class Failure(Struct, frozen=True, kw_only=True):
    ok: bool = False
    error: str
    detail: str
    hint: str
