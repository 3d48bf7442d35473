"""Describe a site, list the shipped ones, or draft a profile for this cluster."""

from dataclasses import dataclass
from pathlib import Path

from envkit.sites.draft import draft_site, draft_text
from envkit.sites.loading import load_site, shipped_names
from envkit.sites.observations import NodeObservation, observations
from envkit.sites.profile import Site
from envkit.sites.recognition import find_site, saved_profile
from envkit.sites.storage import ChosenPrefix, default_prefixes
from envkit.sites.survey import complete_by_survey
from envkit.system.outputs import OutputKind, require_replaceable, write_output

SAVED_PROFILE = OutputKind("Edit it, or remove it.")


@dataclass(frozen=True)
class SiteDescription:
    """Holds a surveyed profile, and what follows from it for this user."""

    site: Site
    reason: str
    """Why this site was chosen."""
    default_prefix: ChosenPrefix
    observations: list[NodeObservation]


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
    return SiteDescription(site, found.reason, default_prefixes(site)[0], observations(site))


def shipped_sites() -> list[Site]:
    """Load the profiles that come with envkit."""
    return [load_site(name) for name in shipped_names()]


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
