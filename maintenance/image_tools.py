"""Lock the programs that make and mount images."""

import tempfile
from pathlib import Path

import msgspec

from envkit.builder.image_tools import FORMAT_VERSION, ImageTools, tools_path
from envkit.locks.lock import CondaPackage
from envkit.registries.conda import run_conda
from envkit.registries.workspace import Workspace, failure
from envkit.system.documents import as_toml
from envkit.system.probe import Event

HEADING = b"# Written by `python -m maintenance tools`.\n"
# Every node has these.
FROM_THE_SYSTEM = ("_openmp_mutex", "libgcc", "libgomp", "libstdcxx")


def write_table() -> None:
    """Solve the tools, and write matrices/image-tools.toml."""
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory), Path(directory))
        solved = _solve(["squashfs-tools >=4.7", "squashfuse >=0.6"], "2.17", workspace)
        # It serves only FUSE in a user namespace, which no system older than glibc 2.28 has.
        # Its dependencies are for its Python bindings and other programs.
        for_mounting = _solve(["util-linux >=2.38"], "2.28", workspace)
    solved += [each for each in for_mounting if each["name"] == "util-linux"]
    packages = tuple(
        msgspec.convert(each | {"role": "extra", "depends": ()}, CondaPackage)
        for each in sorted(solved, key=lambda each: each["name"])
        if each["name"] not in FROM_THE_SYSTEM
    )
    tools_path().write_bytes(HEADING + as_toml(ImageTools(version=FORMAT_VERSION, conda=packages)))


def _solve(specs: list[str], glibc: str, workspace: Workspace) -> list[Event]:
    solved: list[Event] = []
    outcome = run_conda(
        workspace, {"action": "solve", "specs": specs, "glibc": glibc}, solved.append
    )
    if outcome.status:
        raise failure(f"Cannot solve {', '.join(specs)}.", outcome, "Check the channel.")
    return solved
