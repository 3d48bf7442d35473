"""Let `module load` enter an environment."""

import os
from pathlib import Path

from envkit.activation.modulefile import is_loadable, publish
from envkit.activation.runner import require_activatable
from envkit.activation.scripts import pin_earlier_build
from envkit.activation.site_modulefile import SITE_MODULEFILE, module_name, site_modulefile_text
from envkit.envs.catalog import reference_to
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.sites.recognition import find_site
from envkit.system.outputs import require_replaceable, write_output


def publish_modulefile(record: EnvRecord, *, dry_run: bool) -> None:
    """Publish an environment's modulefile, or raise if no module system could load it."""
    require_activatable(record)
    if not is_loadable(record):
        raise EnvkitError(
            f"Module systems cannot read {record.prefix}, as it has a space or a bracket.",
            f"Write it elsewhere: envkit export {reference_to(record)} --format modulefile -o FILE",
        )
    if not dry_run:
        pin_earlier_build(record)
        publish(record)


def write_site_modulefile(record: EnvRecord, tree: Path, *, dry_run: bool) -> Path:
    """Write an environment's modulefile into a tree of modules, and return its path."""
    require_activatable(record)
    path = tree / module_name(record)
    require_replaceable(path, SITE_MODULEFILE)
    if not dry_run:
        text = site_modulefile_text(record, find_site(None).site)
        write_output(path, os.fsencode(text), SITE_MODULEFILE)
    return path
