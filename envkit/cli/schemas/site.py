"""Define the documents of `site` and its subcommands. `site detect` prints a `Site` as it is."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.cli.schemas.doctor import CheckResult
from envkit.sites.observations import NodeObservation
from envkit.sites.profile import Site


class ShownSite(Site, frozen=True, kw_only=True, omit_defaults=False):
    """Holds every top-level key of a profile, and four more."""

    reason: str
    default_prefix: Path
    seen: Sequence[NodeObservation]
    origins: dict[str, str]


class CheckedSite(Struct, frozen=True, kw_only=True):
    ok: bool
    site: str
    findings: Sequence[CheckResult]


class ListedSite(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    scheduler: str
    as_of: datetime.date | None
