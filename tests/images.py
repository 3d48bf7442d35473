"""Fixtures for packed environments: conda-forge's real tools for images, and its Apptainer."""

import contextlib
import os
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest
from installed import made_once

from envkit.builder.image_tools import FORMAT_VERSION, ImageTools, tools_path
from envkit.registries.conda import run_conda
from envkit.registries.workspace import Workspace
from envkit.system.documents import read_document

WAYS = ("squashfuse", "apptainer", "unpack")


def ask_conda(directory, **request):
    events = []
    outcome = run_conda(Workspace(directory, directory), request, events.append)
    assert outcome.status == 0, outcome.output
    return events


@pytest.fixture(scope="session")
def image_tools(running_registry):
    """Puts the locked tools into the tiny framework's channel."""

    def download(directory):
        directory.mkdir()
        packages = read_document(tools_path(), ImageTools, newest=FORMAT_VERSION).conda
        files = {str(directory / each.file): msgspec.to_builtins(each) for each in packages}
        ask_conda(directory, action="download", package_files=files)

    for file in made_once("image-tools", download).glob("*.conda"):
        shutil.copy(file, running_registry.root / "conda-forge/linux-64")


@pytest.fixture(scope="session")
def apptainer():
    """A directory for PATH that has Apptainer, and none of the programs that came with it."""

    def install(directory):
        directory.mkdir()
        solved = ask_conda(directory, action="solve", specs=["apptainer"], glibc="2.28")
        # A lock leaves out the channel where that is conda-forge.
        solved = [
            {key: value for key, value in each.items() if value is not None} for each in solved
        ]
        prefix = directory / "prefix"
        ask_conda(directory, action="install", packages=solved, prefix=str(prefix), thorough=False)
        (directory / "bin").mkdir()
        (directory / "bin/apptainer").symlink_to(prefix / "bin/apptainer")

    return made_once("apptainer", install) / "bin"


def allowing_fuse(directory):
    """Return a script for root, in a mount namespace, after which anybody may use FUSE."""
    devices = shlex.quote(str(directory / "devices"))
    return (
        f"mkdir -p {devices}; mount -t tmpfs none {devices}; "
        f"mknod -m 666 {devices}/fuse c 10 229; mount --bind {devices}/fuse /dev/fuse"
    )


def holders_of(build):
    """List the processes that have a build's image open, or see it mounted."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            files = [os.readlink(each) for each in (process / "fd").iterdir()]
            is_mounted = f"{build.name}/env " in (process / "mounts").read_text()
            if is_mounted or str(build / ".envkit/image.sqfs") in files:
                found.append((process / "comm").read_text().strip())
    return found
