"""Work out which site this is, from its administrator's profile, the user's, or its signs."""

import functools
import os
import shutil
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import platformdirs

from envkit.errors import UsageError
from envkit.sites.loading import (
    SHIPPED,
    Layer,
    read_layers,
    scheduler_in,
    shipped_names,
    site_of,
)
from envkit.sites.profile import Recognition, Site
from envkit.sites.schedulers import BATCH_SCHEDULERS, SCHEDULERS, detect_scheduler

_GENERIC = {SHIPPED / f"{name}.toml" for name in SCHEDULERS}


@dataclass(frozen=True)
class FoundSite:
    """Holds a site's profile, and how it was chosen."""

    site: Site
    reason: str
    """Why it was chosen, in words for the user."""
    is_saved: bool = False
    """Whether the user's saved profile is part of it."""
    layers: tuple[Layer, ...] = ()


def saved_profile() -> Path:
    """Return the path of the user's own profile, which need not exist."""
    return platformdirs.user_config_path("envkit") / "site.toml"


def system_profile() -> Path | None:
    """Find the administrator's profile: in envkit's own installation, or else the machine's."""
    directories = [
        f"{sys.prefix}/etc/envkit",
        *platformdirs.site_config_dir("envkit", multipath=True).split(os.pathsep),
        "/etc/envkit",
    ]
    return next(filter(os.path.exists, (Path(each, "site.toml") for each in directories)), None)


def find_site(name_or_file: str | None) -> FoundSite:
    """Load the site that --site names, or recognise one, or take the scheduler's generic one."""
    if name_or_file is not None:
        return _found(_named_layers(name_or_file), "--site")
    return _configured_or_recognised_site() or _generic_site()


def site_below_saved() -> FoundSite:
    """Find the site as if the user had saved no profile."""
    return _administrators_site() or _recognised_site() or _generic_site()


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
    below = _administrators_site()
    if not os.path.exists(saved_profile()):
        return below or _recognised_site()
    is_named = below is not None and below.reason == "$ENVKIT_SITE"
    try:
        own = read_layers(str(saved_profile()))
    except UsageError:
        # The variable is the way past a file that is broken, or is another cluster's.
        if is_named:
            return below
        raise
    if below and scheduler_in(own):
        extends_it = _files(below.layers[-1:]) <= _files(own)
        if is_named and not extends_it:
            return below
        if scheduler_in(own) != below.site.scheduler and not extends_it:
            below = None
    found = _found(_stacked(below.layers, own) if below else own, str(saved_profile()))
    reason = f"{below.reason}, and {found.reason}" if below else found.reason
    return replace(found, reason=reason, is_saved=True)


def _administrators_site() -> FoundSite | None:
    """Load the system's profile, or the one that $ENVKIT_SITE puts in its place or on top."""
    system, named = system_profile(), os.environ.get("ENVKIT_SITE", "").strip()
    layers = _named_layers(named) if named else []
    if system and not scheduler_in(layers):
        layers = _stacked(read_layers(str(system)), layers)
    return _found(layers, "$ENVKIT_SITE" if named else str(system)) if layers else None


def _named_layers(name_or_file: str) -> list[Layer]:
    """Read a profile, or its successor's if the site has changed to that one's scheduler."""
    layers = read_layers(name_or_file)
    successor, scheduler = layers[-1].tables.get("successor"), scheduler_in(layers)
    if isinstance(successor, str) and scheduler in SCHEDULERS:
        later, here = read_layers(successor), detect_scheduler().name
        if scheduler != here and scheduler_in(later) == here:
            return later
    return layers


def _files(layers: Sequence[Layer]) -> set[str]:
    return {os.path.realpath(each.path) for each in layers}


def _stacked(below: Sequence[Layer], above: Sequence[Layer]) -> list[Layer]:
    """Put layers on others, without those that are there already or only name the scheduler."""
    new = (
        replace(each, names_the_site=False)
        for each in above
        if not _files([each]) <= _files(below) and each.path not in _GENERIC
    )
    return [*below, *new]


def _found(layers: Sequence[Layer], reason: str) -> FoundSite:
    """Merge layers, on top of this machine's own profile if they name no scheduler."""
    if not scheduler_in(layers):
        layers = _stacked((_recognised_site() or _generic_site()).layers, layers)
    return FoundSite(site_of(layers), reason, layers=tuple(layers))


def _generic_site() -> FoundSite:
    scheduler = detect_scheduler()
    reason = "its scheduler is here" if scheduler.is_batch else "no scheduler was found"
    return _found(read_layers(scheduler.name), reason)


def _recognised_site() -> FoundSite | None:
    hosts = {socket.gethostname()}
    # Off a cluster, the full name is not worth a wait for a name server.
    if any(shutil.which(scheduler.submit_command) for scheduler in BATCH_SCHEDULERS):
        hosts.add(socket.getfqdn())
    matches = []
    for layers in map(read_layers, shipped_names()):
        if reason := _first_sign(site_of(layers).recognise, hosts):
            matches.append(_found(layers, reason))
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
