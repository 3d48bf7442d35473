"""Define the documents of `create` and `add`."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.envs.history import VersionChange
from envkit.envs.record import KindName
from envkit.inspection.imports_check import CodeFault
from envkit.projects.changes import Change
from envkit.projects.evidence import Observation


class Environment(Struct, frozen=True, kw_only=True):
    """Holds the keys that `create` has with and without --dry-run."""

    entry: str
    version: str
    """The framework's release."""
    derived: bool
    """Whether that release has no verified entry of its own."""
    name: str
    kind: KindName
    packed: bool
    path: Path
    python: str
    packages: Sequence[str]
    conda: Sequence[str]
    indexes: Sequence[str]
    """Those besides the default one, without credentials."""
    changes: Sequence[Change]
    notes: Sequence[str]
    evidence: Sequence[Observation]
    as_of: datetime.date | None
    """The day as of which unpinned packages are chosen, if any fit then."""
    site: str
    modules: Sequence[str]
    dropped: Sequence[str]
    """The packages that were asked for in the environment that it replaces, and now are not."""


class Planned(Environment, frozen=True, kw_only=True):
    exists: bool
    replaces: Path | None


class Created(Environment, frozen=True, kw_only=True):
    import_faults: dict[str, str]
    code_faults: Sequence[CodeFault]
    """The imports in the project's code that fail."""
    created: bool


class Added(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    packages: Sequence[str]
    conda: Sequence[str]
    changes: Sequence[Change]
    versions: Sequence[VersionChange]
