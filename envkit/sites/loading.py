"""Read a profile, shipped or a lab's, with the profiles that it extends."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkit.errors import UsageError, did_you_mean
from envkit.sites.profile import FORMAT_VERSION, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.system.documents import CORRECT_IT, converted, read_tables

SHIPPED = Path(__file__).parent / "profiles"
MAX_EXTENSIONS = 10
_ALIASES = {"scc": "buscc"} | {
    alias: scheduler.name for scheduler in SCHEDULERS.values() for alias in scheduler.aliases
}


def shipped_names() -> list[str]:
    """List the names of the profiles that come with envkit."""
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


@dataclass(frozen=True)
class Layer:
    """Holds the tables of one file, which go over those of the layers before it."""

    path: Path
    tables: dict[str, Any]
    names_the_site: bool = True
    """Whether a site that has no name yet is called after this file."""

    @property
    def origin(self) -> str:
        """Name the file for the user."""
        is_shipped = self.path.parent == SHIPPED
        return f"the shipped profile {self.path.stem}" if is_shipped else str(self.path)


def load_site(name_or_file: str) -> Site:
    """Load a shipped profile by its name, or a profile from a file."""
    return site_of(read_layers(name_or_file))


def read_layers(name_or_file: str) -> list[Layer]:
    """Read a profile's file, after those of the profiles that it extends."""
    return _read_with_bases(_locate(name_or_file, Path()), ())


def scheduler_in(layers: Sequence[Layer]) -> str | None:
    """Return the scheduler that some layers name. Without one, they only add to a profile."""
    return next(
        (each.tables["scheduler"] for each in layers[::-1] if "scheduler" in each.tables), None
    )


def site_of(layers: Sequence[Layer]) -> Site:
    """Merge layers into a profile."""
    tables: dict[str, Any] = {}
    site = None
    for layer in layers:
        if site is None or (site.is_generic and layer.names_the_site):
            stem = re.sub(r"[^A-Za-z0-9]+", "-", layer.path.stem).strip("-") or "site"
            tables |= dict.fromkeys(["name", "title"], layer.tables.get("name", stem))
        tables = _merge(tables, layer.tables)
        # Each in turn, so that a mistake is reported in the file that has it.
        site = _validate(tables, layer.path)
    assert site
    return site


def origins_of(layers: Sequence[Layer]) -> dict[str, str]:
    """Map each key that is set, like `jobs.account`, to the last file that sets it."""
    return {key: layer.origin for layer in layers for key in flattened(layer.tables)}


def flattened(tables: dict[str, Any], start: str = "") -> dict[str, Any]:
    """Key each value of nested tables by its dotted path."""
    values: dict[str, Any] = {}
    for key, value in tables.items():
        is_table = isinstance(value, dict)
        values |= flattened(value, f"{start}{key}.") if is_table else {f"{start}{key}": value}
    return values


def _validate(tables: dict[str, Any], path: Path) -> Site:
    site = converted(tables, Site, path)
    if site.scheduler not in SCHEDULERS:
        raise UsageError(
            f"Cannot read {path}: scheduler is one of {', '.join(SCHEDULERS)}, "
            f"not {site.scheduler!r}.",
            CORRECT_IT,
        )
    allowed = SCHEDULERS[site.scheduler].gpu_requests
    if not allowed:
        # It ignores the key, which the profile may inherit from a cluster's.
        allowed = tuple(value for each in SCHEDULERS.values() for value in each.gpu_requests)
    if site.jobs.gpu_request not in (None, *allowed):
        raise UsageError(
            f"Cannot read {path}: for {site.scheduler}, gpu_request is {' or '.join(allowed)}.",
            CORRECT_IT,
        )
    return site


def _locate(text: str, directory: Path) -> Path:
    if name := _shipped_name(text):
        return SHIPPED / f"{name}.toml"
    path = directory / os.path.expanduser(text)
    if not os.path.exists(path) or os.path.isdir(path):
        names = shipped_names()
        raise UsageError(
            f"There is no site {text!r}, and no such file.",
            f"{did_you_mean(text.lower(), names)}The sites are {', '.join(names)}. "
            "`envkit site detect` drafts a profile for another.",
        )
    return path


def _shipped_name(text: str) -> str | None:
    key = re.sub(r"[ _-]", "", text.lower())
    key = _ALIASES.get(key, key)
    return next((name for name in shipped_names() if name.replace("-", "") == key), None)


def _read_with_bases(path: Path, extended_by: tuple[str, ...]) -> list[Layer]:
    if os.path.realpath(path) in extended_by or len(extended_by) > MAX_EXTENSIONS:
        raise UsageError(
            f"{path} extends itself, or more than {MAX_EXTENSIONS} profiles extend each other.",
            "Correct its `extends`.",
        )
    own = read_tables(path, newest=FORMAT_VERSION)
    if isinstance(own.get("scheduler"), str):
        own["scheduler"] = _shipped_name(own["scheduler"]) or own["scheduler"]
    if "extends" not in own:
        return [Layer(path, own)]
    base = _locate(str(own.pop("extends")), path.parent)
    return [*_read_with_bases(base, (*extended_by, os.path.realpath(path))), Layer(path, own)]


def _merge(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge two profiles: tables key by key. Anything else, a list too, is replaced."""
    shared_tables = {k for k in own if isinstance(own[k], dict) and isinstance(base.get(k), dict)}
    return base | own | {key: _merge(base[key], own[key]) for key in shared_tables}
