"""Fetch the programs that make and mount images, and give a build those that its jobs need."""

import shutil
from pathlib import Path

import msgspec

from envkit.binaries.library import read_library
from envkit.builder.installers import Installer
from envkit.compat.data import shipped
from envkit.envs.image import TOOLS
from envkit.locks.lock import CondaPackage
from envkit.system.documents import read_document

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
    if not prefix.exists():
        packages = read_document(tools_path(), ImageTools, newest=FORMAT_VERSION).conda
        installer.conda("The tools for images", packages, prefix)
    return prefix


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
