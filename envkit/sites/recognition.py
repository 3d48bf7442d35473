"""Work out which site this is."""

import functools
import os
import shutil
import socket
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import platformdirs

from envkit.errors import UsageError
from envkit.sites.loading import load_site, shipped_names
from envkit.sites.profile import Recognition, Site
from envkit.sites.schedulers import BATCH_SCHEDULERS, detect_scheduler


@dataclass(frozen=True)
class FoundSite:
    """Holds a site's profile, and how it was chosen."""

    site: Site
    reason: str
    """Why it was chosen, in words for the user."""
    is_saved: bool = False
    """Whether it was chosen as the user's saved profile."""


def saved_profile() -> Path:
    """Return the path of the user's own profile, which need not exist."""
    return platformdirs.user_config_path("envkit") / "site.toml"


def find_site(name_or_file: str | None) -> FoundSite:
    """Load the site that --site names, or recognise one, or take the scheduler's generic one."""
    if name_or_file is not None:
        return FoundSite(load_site(name_or_file), "--site")
    if found := _configured_or_recognised_site():
        return found
    scheduler = detect_scheduler()
    reason = "its scheduler is here" if scheduler.is_batch else "no scheduler was found"
    return FoundSite(load_site(scheduler.name), reason)


def known_site() -> Site | None:
    """Return the configured or recognised site, for commands that can do without one."""
    try:
        found = _configured_or_recognised_site()
    except UsageError:
        # A mistake in a profile must not stop `run` in a job.
        return None
    return found.site if found else None


def cluster_names() -> dict[str, str]:
    """Return the schedulers' variables that name the cluster, of those that are set."""
    variables = (scheduler.variables.cluster for scheduler in BATCH_SCHEDULERS)
    return {name: os.environ[name] for name in variables if name and name in os.environ}


@functools.cache
def _configured_or_recognised_site() -> FoundSite | None:
    if name_or_file := os.environ.get("ENVKIT_SITE", "").strip():
        return FoundSite(load_site(name_or_file), "$ENVKIT_SITE")
    if os.path.exists(saved_profile()):
        return FoundSite(load_site(str(saved_profile())), str(saved_profile()), is_saved=True)
    hosts = {socket.gethostname()}
    # Off a cluster, the full name is not worth a wait for a name server.
    if any(shutil.which(scheduler.submit_command) for scheduler in BATCH_SCHEDULERS):
        hosts.add(socket.getfqdn())
    matches = []
    for site in map(load_site, shipped_names()):
        if reason := _first_sign(site.recognise, hosts):
            matches.append(FoundSite(site, reason))
    # A site that is changing its scheduler has a profile for each.
    if len(matches) > 1:
        detected = detect_scheduler().name
        matches.sort(key=lambda match: match.site.scheduler != detected)
    return next(iter(matches), None)


def _first_sign(signs: Recognition, hosts: set[str]) -> str | None:
    """Describe the first of a site's signs that this machine shows."""
    for variable in signs.variables:
        if os.environ.get(variable):
            return f"${variable} is set"
    for variable, cluster in cluster_names().items():
        if cluster.lower() in signs.clusters:
            return f"${variable} is {cluster}"
    for host in sorted(hosts):
        if any(fnmatch(host.lower(), pattern) for pattern in signs.hosts):
            return f"this host is {host}"
    return None
