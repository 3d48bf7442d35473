"""Write a Tcl modulefile for an environment."""

import os
import re
from dataclasses import replace
from pathlib import Path

from envkit.activation.shells import TCL
from envkit.activation.variables import OWN_BUILD, activation_of
from envkit.envs.permissions import GroupAccess
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.sites.storage import require_writable
from envkit.system.files import link_relatively, write_new

MODULEFILE = f"{PRIVATE}/modulefile"


def modulefile_text(record: EnvRecord, opening: str = "conflict envkit") -> str:
    """Render an environment's modulefile. `opening` keeps a second one from being loaded."""
    activation, modules = activation_of(record, Path(OWN_BUILD)), record.modules
    lines = [TCL.machine(activation), TCL.share(activation)]
    if modules:
        # Unloading would otherwise take the site's own directories off MODULEPATH.
        use = "if {{[module-info mode load]}} {{module use --append {}}}"
        lines += [use.format(TCL.quote(directory)) for directory in modules.directories]
        lines += [f"module load {TCL.quote(name)}" for name in modules.loaded]
    # Lmod does not escape a double quote in a path, and XLA takes either kind.
    flags = {name: text.replace('"', "'") for name, text in activation.flags.items()}
    return TCL.template(
        "modulefile",
        about=TCL.quote(f"{record.entry.title} on Python {record.python}"),
        opening=opening,
        path=TCL.quote(str(record.path)),
        lease=TCL.quote(str(activation.lease_helper)),
        load="\n".join(lines),
        keras=TCL.quote(activation.keras),
        directories=" ".join(map(TCL.quote, activation.directories)),
        private=" ".join(map(TCL.quote, activation.private_directories)),
        changes=TCL.changes(replace(activation, flags=flags)),
    )


def module_link(record: EnvRecord) -> Path:
    """Return the path under the prefix's `modules` at which the modulefile is published."""
    return record.layout.modules / "envkit" / record.name


def is_loadable(record: EnvRecord) -> bool:
    """Tell whether a module system can read the prefix. Neither takes spaces or brackets."""
    return not re.search(r"[][{}\s]", str(record.layout.modules))


def is_published(record: EnvRecord) -> bool:
    """Tell whether envkit's link to the modulefile is in place."""
    link = module_link(record)
    return link.is_symlink() and os.readlink(link).endswith(f"/{record.name}/{MODULEFILE}")


def publish(record: EnvRecord) -> None:
    """Publish the modulefile as a link into the environment, so that it follows each new build."""
    link = module_link(record)
    if is_published(record) and link.exists():
        return
    if os.path.lexists(link) and not is_published(record):
        raise EnvkitError(f"{link} is not envkit's, so it was left alone.", "Move it away.")
    require_writable(
        link.parent, f"For a copy of your own: envkit export {record.name} -o FILE.tcl"
    )
    if not (record.path / MODULEFILE).exists():
        write_new(record.path / MODULEFILE, modulefile_text(record))
    link_relatively(link, record.path / MODULEFILE)
    if record.shared:
        for directory in (record.layout.modules, link.parent):
            GroupAccess.of(record.layout.path).admit(directory)
