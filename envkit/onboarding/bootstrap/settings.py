"""Read the user's conda settings as envkit does, but without its dependencies."""

import os
from typing import Any, Dict

from envkit.onboarding.bootstrap import FetchError
from envkit.onboarding.bootstrap.plain_yaml import read_keys
from envkit.registries.condarc import condarc_files

TYPES = {
    "channels": list,
    "channel_alias": str,
    "custom_channels": dict,
    "proxy_servers": dict,
    "ssl_verify": str,
}


def read_condarc() -> Dict[str, Any]:
    """Merge the settings that concern downloads, from each of conda's files."""
    merged: Dict[str, Any] = {}
    for path in filter(os.path.isfile, condarc_files()):
        try:
            merged.update(parse_condarc(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise FetchError(
                f"Cannot read the package settings in {path}: {error}.",
                "Correct the file, write it without YAML's anchors and tags, or move it aside.",
            ) from error
    return merged


def parse_condarc(text: str) -> Dict[str, Any]:
    given = {key: value for key, value in read_keys(text, TYPES).items() if value is not None}
    for key, value in given.items():
        if not isinstance(value, TYPES[key]) or not _holds_strings(value):
            raise ValueError(f"{key} has the wrong type")
    return given


def _holds_strings(value: object) -> bool:
    if isinstance(value, dict):
        return all(each is None or isinstance(each, str) for each in value.values())
    return not isinstance(value, list) or all(isinstance(each, str) for each in value)
