"""Describe or check a site, list the shipped ones, or draft a profile for this cluster."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from envkit.compat.matrix import load_configured_matrix
from envkit.diagnosis.finding import Finding
from envkit.doctor.site_checks import site_findings
from envkit.sites.draft import draft_site, draft_text
from envkit.sites.loading import flattened, load_site, origins_of, shipped_names
from envkit.sites.observations import NodeObservation, observations
from envkit.sites.profile import Site
from envkit.sites.recognition import find_site, known_site, saved_profile
from envkit.sites.storage import ChosenPrefix, default_prefixes
from envkit.sites.survey import complete_by_survey
from envkit.system.outputs import OutputKind, require_replaceable, write_output

SAVED_PROFILE = OutputKind("Edit it, or remove it.")
_ABOUT_IT = ("version", "name", "title", "as_of", "sources", "notes")


@dataclass(frozen=True)
class SiteDescription:
    """Holds a surveyed profile, and what follows from it for this user."""

    site: Site
    reason: str
    """Why this site was chosen."""
    default_prefix: ChosenPrefix
    observations: list[NodeObservation]
    origins: dict[str, str]
    """For each key that is set, the file or the scheduler that its value is from."""


@dataclass(frozen=True)
class Draft:
    """Holds a drafted profile."""

    site: Site
    text: str
    path: Path
    """Where --save keeps it."""


def describe_site(name_or_file: str | None) -> SiteDescription:
    """Describe the named site, or else the one that this machine belongs to."""
    found = find_site(name_or_file)
    site = complete_by_survey(found.site)
    written, surveyed = (flattened(msgspec.to_builtins(each)) for each in (found.site, site))
    origins = {k: origin for k, origin in origins_of(found.layers).items() if k not in _ABOUT_IT}
    origins |= {key: "the scheduler" for key in surveyed if surveyed[key] != written.get(key)}
    prefix = default_prefixes(site)[0]
    return SiteDescription(site, found.reason, prefix, observations(site), origins)


def check_site(name_or_file: str | None) -> tuple[Site, list[Finding]]:
    """Check the named profile, or else the one in use, against this cluster."""
    site = find_site(name_or_file).site
    return site, list(site_findings(site, load_configured_matrix()))


def listed_sites() -> list[Site]:
    """Load the profiles that come with envkit, and the one in use if it is another."""
    sites, own = [load_site(name) for name in shipped_names()], known_site()
    return [*sites, own] if own and own.name not in shipped_names() else sites


def detect_site(*, save: bool, dry_run: bool) -> Draft:
    """Draft a profile for this cluster, and save it if asked to. A saved one is never replaced."""
    path = saved_profile()
    if save:
        require_replaceable(path, SAVED_PROFILE)
    site = draft_site()
    text = draft_text(site)
    if save and not dry_run:
        write_output(path, text.encode(), SAVED_PROFILE)
    return Draft(site, text, path)
