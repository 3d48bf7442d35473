"""Collect the limits that an entry sets on other packages."""

from collections.abc import Collection
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkit.compat.entry import Entry
from envkit.compat.packages import bounds_of, companion_versions
from envkit.projects.markers import applies


class Limit(NamedTuple):
    """Holds the versions of a package that an entry works with, and why."""

    versions: str
    reason: str


def limits_of(
    entry: Entry, python: str, beside: Collection[str] = (), *, with_metadata: bool = True
) -> dict[str, Limit]:
    """Collect an entry's limits on packages, from its metadata, its pins and its add-ons."""
    limits: dict[str, Limit] = {}

    def add(name: str, versions: str, reason: str) -> None:
        if not versions:
            return
        if earlier := limits.get(name):
            versions, reason = f"{earlier.versions},{versions}", f"{earlier.reason} {reason}"
        limits[name] = Limit(versions, reason.strip())

    for text in bounds_of(entry) if with_metadata else ():
        needed = Requirement(text)
        if applies(str(needed.marker or ""), python, entry.platform):
            reason = f"{entry.title} needs {needed.name}{needed.specifier}."
            add(canonicalize_name(needed.name), str(needed.specifier), reason)
    for pin in entry.pins:
        pinned = Requirement(pin.requirement)
        reason = f"{entry.name} pins {pin.requirement}. {pin.reason}"
        add(canonicalize_name(pinned.name), str(pinned.specifier), reason)
    for name, versions in companion_versions(entry, beside).items():
        add(name, versions or "", f"{name}{versions} is made for {entry.title}.")
    return limits
