"""Which site is this?"""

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
from envkit.sites.profile import Signs, Site
from envkit.system import process

SUBMIT_COMMANDS = {"slurm": "sbatch", "gridengine": "qsub"}
CLUSTER_VARIABLES = ("SLURM_CLUSTER_NAME", "SGE_CLUSTER_NAME")


@dataclass(frozen=True)
class FoundSite:
    site: Site
    reason: str


def saved_profile() -> Path:
    return platformdirs.user_config_path("envkit") / "site.toml"


def find_site(typed: str | None) -> FoundSite:
    if typed is not None:
        return FoundSite(load_site(typed), "--site")
    if found := _without_asking():
        return found
    scheduler = scheduler_here()
    reason = "no scheduler was found" if scheduler == "local" else "its scheduler is here"
    return FoundSite(load_site(scheduler), reason)


def known_site() -> Site | None:
    """For commands that can do without: a mistake in a profile must not stop `run` in a job."""
    try:
        found = _without_asking()
    except UsageError:
        return None
    return found.site if found else None


def scheduler_here() -> str:
    if os.environ.get("SGE_ROOT") and shutil.which("qsub") and not os.environ.get("SLURM_CONF"):
        return "gridengine"
    # This reads Slurm's configuration and asks no daemon, so a busy one cannot hide the cluster.
    return "local" if process.ask(["sinfo", "--version"], 20).status else "slurm"


@functools.cache
def _without_asking() -> FoundSite | None:
    if named := os.environ.get("ENVKIT_SITE", "").strip():
        return FoundSite(load_site(named), "$ENVKIT_SITE")
    if os.path.exists(saved_profile()):
        return FoundSite(load_site(str(saved_profile())), str(saved_profile()))
    usable = {name for name, command in SUBMIT_COMMANDS.items() if shutil.which(command)}
    # Off a cluster, the full name is not worth a wait for a name server.
    hosts = {socket.gethostname(), *([socket.getfqdn()] if usable else [])}
    sites = map(load_site, shipped_names())
    found = [FoundSite(s, sign) for s in sites if (sign := _sign_of(s.recognise, hosts))]
    # A site that is changing its scheduler has a profile for each.
    if len(found) > 1:
        found.sort(key=lambda each: each.site.scheduler != scheduler_here())
    return next(iter(found), None)


def _sign_of(signs: Signs, hosts: set[str]) -> str | None:
    seen = [f"${name} is set" for name in signs.variables if os.environ.get(name)]
    seen += [
        f"${name} is {os.environ[name]}"
        for name in CLUSTER_VARIABLES
        if os.environ.get(name, "").lower() in signs.clusters
    ]
    seen += [
        f"this host is {host}"
        for host in sorted(hosts)
        if any(fnmatch(host.lower(), pattern) for pattern in signs.hosts)
    ]
    return next(iter(seen), None)
