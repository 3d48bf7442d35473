"""Read a profile, shipped or a lab's, with the profiles that it extends."""

import os
import re
from pathlib import Path
from typing import Any

from envkit.errors import UsageError, did_you_mean
from envkit.sites.profile import FORMAT_VERSION, Site
from envkit.system.documents import converted, read_tables

SHIPPED = Path(__file__).parent / "profiles"
MAX_EXTENSIONS = 10
_SPELLINGS = {"sge": "gridengine", "uge": "gridengine", "scc": "buscc"}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_site(typed: str) -> Site:
    """A shipped profile's name, or a file."""
    path = _locate(typed, Path())
    return converted(_tables(path, ()), Site, path)


def _locate(typed: str, directory: Path) -> Path:
    if name := _shipped_name(typed):
        return SHIPPED / f"{name}.toml"
    path = directory / os.path.expanduser(typed)
    if not os.path.isfile(path):
        names = shipped_names()
        raise UsageError(
            f"There is no site {typed!r}, and no such file.",
            f"{did_you_mean(typed.lower(), names)}The sites are {', '.join(names)}. "
            "`envkit site detect` drafts a profile for another.",
        )
    return path


def _shipped_name(typed: str) -> str | None:
    key = re.sub(r"[ _-]", "", typed.lower())
    key = _SPELLINGS.get(key, key)
    return next((name for name in shipped_names() if name.replace("-", "") == key), None)


def _tables(path: Path, extended_by: tuple[str, ...]) -> dict[str, Any]:
    if os.path.realpath(path) in extended_by or len(extended_by) > MAX_EXTENSIONS:
        raise UsageError(
            f"{path} extends itself, or more than {MAX_EXTENSIONS} profiles extend each other.",
            "Correct its `extends`.",
        )
    own = read_tables(path, newest=FORMAT_VERSION)
    if isinstance(own.get("scheduler"), str):
        own["scheduler"] = _shipped_name(own["scheduler"]) or own["scheduler"]
    name = own.get("name", re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-") or "site")
    named = {"name": name, "title": name}
    if "extends" not in own:
        return named | own
    base_path = _locate(str(own.pop("extends")), path.parent)
    base = _tables(base_path, (*extended_by, os.path.realpath(path)))
    # Checked alone first, so that a mistake is reported in the file that has it.
    is_generic = converted(base, Site, base_path).is_generic
    return _merged(base | named if is_generic else base, own)


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. Anything else, a list too, is replaced."""
    both = {k for k in own if isinstance(own[k], dict) and isinstance(base.get(k), dict)}
    return base | own | {key: _merged(base[key], own[key]) for key in both}
