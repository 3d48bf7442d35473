"""Fetch the programs that make and mount images, and give a build those that its jobs need."""

import shutil
from pathlib import Path

import msgspec

from envkit.binaries.library import read_library
from envkit.builder.installers import Installer
from envkit.compat.data import shipped
from envkit.compat.platforms import X86, host_platform
from envkit.envs.image import TOOLS
from envkit.errors import EnvkitError
from envkit.locks.lock import CondaPackage
from envkit.system.documents import read_document
from envkit.system.files import point_link

FORMAT_VERSION = 1
# util-linux is among the packages because Red Hat 8's unshare cannot map a user to themselves.
NEEDED_BY_JOBS = ("squashfuse_ll", "unsquashfs", "unshare", "nsenter", "mount")


class ImageTools(msgspec.Struct, frozen=True, kw_only=True):
    """Defines matrices/image-tools.toml, which `python -m maintenance tools` writes."""

    version: int
    conda: tuple[CondaPackage, ...]


def tools_path() -> Path:
    """Return the path of the tools' lock."""
    return shipped("matrices") / "image-tools.toml"


def install_tools(installer: Installer) -> Path:
    """Install the tools into a workspace, unless an earlier build has, and return their prefix."""
    prefix = installer.workspace.temporary / "image-tools"
    if not prefix.exists() and host_platform() != X86:
        _link_own_packer(prefix)
    if not prefix.exists():
        packages = read_document(tools_path(), ImageTools, newest=FORMAT_VERSION).conda
        installer.conda("squashfs tools", packages, prefix)
    return prefix


def _link_own_packer(prefix: Path) -> None:
    """Take this machine's mksquashfs, as the tools are locked only for x86-64."""
    program = shutil.which("mksquashfs")
    if program is None:
        raise EnvkitError(
            f"On {host_platform()}, packing needs the machine's own mksquashfs, and there is none.",
            "Load a module that has it, or add --no-packed.",
        )
    point_link(prefix / "bin/mksquashfs", Path(program))


def copy_tools(prefix: Path, build: Path) -> None:
    """Copy the programs that enter an image into a build, with the libraries that they load."""
    pending = [f"bin/{name}" for name in NEEDED_BY_JOBS]
    while pending:
        file = pending.pop()
        target = build / TOOLS / file
        if (prefix / file).exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(prefix / file, target)
            pending += [f"lib/{soname}" for soname in read_library(prefix / file).needed]
