"""Define the documents of the commands that show, repair and delete environments."""

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from envkit.envs.record import EnvRecord, KindName
from envkit.envs.state import State, state_of

# `list` imports this module, and must start quickly.
if TYPE_CHECKING:
    from envkit.envs.usage import Use


class Summary(Struct, frozen=True, kw_only=True):
    """Is one row of `list`, and the start of `info` and `adopt`."""

    name: str
    entry: str
    kind: KindName
    state: State
    path: Path

    @classmethod
    def from_record(cls, record: EnvRecord, **own_fields: Any) -> Self:
        """Fill in these fields from a record, and a subclass's from `own_fields`."""
        return cls(
            name=record.name,
            entry=record.entry.name,
            kind=record.kind,
            state=state_of(record),
            path=record.path,
            **own_fields,
        )


class Published(Summary, frozen=True, kw_only=True):
    """Is a row of `list` for an environment that is the site's, and not the user's."""

    published: bool


class LockedVersions(Struct, frozen=True, kw_only=True):
    pypi: dict[str, str]
    conda: dict[str, str]


class Info(Summary, frozen=True, kw_only=True):
    version: str
    python: str
    interpreter: str | None
    cuda: str | None
    cudnn: str | None
    created: datetime.datetime
    packages: Sequence[str]
    modules: Sequence[str]
    missing: Sequence[str]
    activate: Path
    lock: Path | None
    unlocked: dict[str, str]
    uninstalled: Sequence[str]
    build: Path | None
    slim: bool
    packed: bool
    shared: bool
    base: Path | None
    locked: LockedVersions


class Adopted(Summary, frozen=True, kw_only=True):
    shared: Path
    adopted: bool


class Repaired(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    missing: Sequence[str]
    altered: Sequence[str]
    repaired: bool
    saved: Path | None


class KeptBuild(Struct, frozen=True, kw_only=True):
    build: Path
    reason: str
    certain: bool
    """False if it is kept out of doubt."""

    @classmethod
    def from_uses(cls, uses: Mapping[Path, "Use"]) -> list[Self]:
        """Describe the builds that were not deleted."""
        return [
            cls(build=build, reason=use.reason, certain=use.is_certain)
            for build, use in uses.items()
        ]


class Removed(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    removed: bool
    own_files: Sequence[str]
    from_pip: Sequence[str]
    set_aside: Sequence[Path]
    kept: Sequence[KeptBuild]


class Relocated(Struct, frozen=True, kw_only=True):
    """Is the result of `copy`, `rename` and `share`."""

    name: str
    path: Path
    source: Path
    done: bool


class Cleaned(Struct, frozen=True, kw_only=True):
    prefix: Path
    bytes: int
    kept: Sequence[KeptBuild]
    set_aside: Sequence[Path]


class Modulefile(Struct, frozen=True, kw_only=True):
    path: Path
    modulepath: Path
    module: str


class Kernel(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    environment: Path
    changed: bool
    added: Sequence[str]
