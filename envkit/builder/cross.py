"""Build for another processor, on which nothing of the new environment can be run.

While it is built, the venv has a Python of the same version for this machine. So scripts, records
and bytecode come out as they would on the node. The venv then gets the node's Python.
"""

from pathlib import Path

from msgspec import structs

from envkit.builder.installers import Installer
from envkit.compat.platforms import host_platform
from envkit.envs.kinds import kind_of
from envkit.envs.record import EnvRecord
from envkit.locks.resolve_conda import resolve_conda
from envkit.system.files import point_link, write_new

_STAND_IN = "python-of-this-machine"


def install_stand_in(record: EnvRecord, installer: Installer) -> Path:
    """Install this machine's Python of a record's version, and return its path."""
    prefix = installer.workspace.temporary / f"{_STAND_IN}-{record.python}"
    if not prefix.exists():
        entry = structs.replace(record.entry, platform=host_platform(), stack=None)
        packages = resolve_conda(entry, record.python, installer.workspace)
        installer.conda(f"Python {record.python} for this machine", packages, prefix)
    return prefix / f"bin/python{record.python}"


def replace_stand_in(record: EnvRecord, build: Path, installer: Installer) -> None:
    """Give a venv for another processor the Python of its own platform."""
    if not record.is_for_other_machine:
        return
    stand_in = installer.workspace.temporary / f"{_STAND_IN}-{record.python}"
    own, name = kind_of(record).conda_prefix(build), f"python{record.python}"
    point_link(build / "bin" / name, own / "bin" / name)
    settings = (build / "pyvenv.cfg").read_text(encoding="utf-8")
    for spelling in (stand_in.resolve(), stand_in):
        settings = settings.replace(str(spelling), str(own))
    write_new(build / "pyvenv.cfg", settings)
