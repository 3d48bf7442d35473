"""Check the Python that a user asks for, and name a requirement."""

from envkit.compat.entry import Entry
from envkit.compat.versions import parse_version, series
from envkit.errors import UsageError


def name_of(requirement: str) -> str:
    """An address with no name stands for itself."""
    # These take longer to import than `envkit list` takes to run.
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return requirement


def parse_python(typed: str) -> str:
    return series(parse_version(typed, "Python", "3.8"))


def checked_python(entry: Entry, typed: str | None) -> str:
    if typed is None:
        return entry.python
    python = parse_python(typed)
    if python not in entry.pythons:
        raise UsageError(
            f"{entry.title} has no wheel for Python {python}.",
            f"Choose one of {', '.join(entry.pythons)}, or leave --python out.",
        )
    return python
