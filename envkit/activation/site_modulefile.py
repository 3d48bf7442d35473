"""Write an environment's modulefile for a site's own tree, under its own name and version."""

import re
from pathlib import Path

from envkit.activation.modulefile import modulefile_text
from envkit.activation.shells import TCL
from envkit.activation.variables import members_caches
from envkit.envs.record import EnvRecord
from envkit.sites.profile import Site
from envkit.system.outputs import OutputKind, with_hash

SITE_MODULEFILE = OutputKind(
    "Move it away, or choose another --output.", start=rb"#%Module\n# Written by envkit"
)


def module_name(record: EnvRecord) -> str:
    """Name the module after the environment, with its framework's version."""
    return f"{record.name}/{record.entry.version}"


def site_modulefile_text(record: EnvRecord, site: Site) -> str:
    """Render a modulefile that any user can load beside the module of envkit itself."""
    name = record.name
    lines = [
        f"{record.entry.title} on Python {record.python}.",
        *([f"With: {', '.join(record.requested)}"] if record.requested else []),
        f"To run a job:  envkit job {name} --submit -- python train.py",
        f"To add packages of your own:  envkit adopt {record.path}",
        *([f"Help: {site.support}"] if site.support else []),
    ]
    caches = members_caches(record, Path("/")) if record.shared else {}
    own = TCL.template(
        "published",
        help=TCL.quote("\n".join(lines)),
        path=TCL.quote(str(record.path)),
        prefixes=" ".join(map(_as_parts, _prefix_spellings(site) if caches else [])),
        caches=" ".join(f"{key} {TCL.quote(text[1:])}" for key, text in caches.items()),
    )
    return with_hash(modulefile_text(record, opening=own))


def _prefix_spellings(site: Site) -> list[str]:
    """List a user's default prefixes, with the variables that only that user's shell has."""
    areas = (site.storage[role] for role in site.prefix)
    of_site = [
        f"{text}/$USER" if each.shared else text for each in areas for text in each.spellings
    ]
    return ["$ENVKIT_PREFIX", *of_site, "$SCRATCH", "$OAK", "$WORK"]


def _as_parts(spelling: str) -> str:
    """Write a path as a Tcl list of texts and variables' names in turn, so that none is run."""
    parts = [*re.split(r"\$\{?(\w+)\}?", spelling), ""]
    return f"[list {' '.join(map(TCL.quote, parts))}]"
