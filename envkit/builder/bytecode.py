"""Do what installers leave undone: compile bytecode, and give files today's date."""

import os
import re
from collections.abc import Iterable, Set
from functools import partial
from pathlib import Path

from envkit.builder.installers import Installer
from envkit.envs.prefix import PRIVATE
from envkit.system import process
from envkit.system.probe import run_probe
from envkit.system.round_trips import calls_in_flight, for_each, list_tree

# No job imports these.
_UNUSED = re.compile(r"/(tests?|idlelib|turtledemo|lib2to3)/|_test\.py$")
# No job imports these either, but for a few files. Python compiles them when it first needs them.
_INSTALLERS = re.compile(r"/site-packages/(pip|setuptools|wheel)/")


def date_files(build: Path, dated: Set[str]) -> None:
    """Give a build's files today's date, except those that are `dated` already.

    Packages carry their build dates, so a purge by age would take them the day they arrive.
    """
    undated = [entry for entry in list_tree(build) if entry.path not in dated]
    for_each(partial(os.utime, follow_symlinks=False), undated, build)


def sources_in(directories: Iterable[Path]) -> set[str]:
    """List the Python sources under some directories."""
    return {
        entry.path
        for directory in filter(Path.is_dir, directories)
        for entry in list_tree(directory, but=PRIVATE)
        if entry.name.endswith(".py") and entry.is_file(follow_symlinks=False)
    }


def compile_bytecode(
    build: Path, sources: Set[str], installer: Installer, *, is_read_only: bool
) -> None:
    """Compile sources in parallel with the build's Python, reusing bytecode from the cache.

    The sources are dated first, as Python 3.6's bytecode holds the date.
    """
    for_each(os.utime, sorted(sources), build)
    workspace, workers = (
        installer.workspace,
        max(process.worker_count(), calls_in_flight(build) // 2),
    )
    used = sorted(each for each in sources if not _UNUSED.search(each, len(str(build))))
    if not is_read_only:
        used = [each for each in used if not _INSTALLERS.search(each, len(str(build)))]
    # With a fixed seed the bytecode is the same each time.
    variables = workspace.variables() | {"PYTHONHASHSEED": "0"}
    python = [f"{build}/bin/python", "-s", "-S", "-B"]
    probe = partial(run_probe, python, "bytecode_probe.py", timeout=3600, env=variables)
    request = {"store": str(workspace.cache / "bytecode"), "thorough": installer.verify_cache}
    tasks = []
    for worker in range(workers):
        listing = workspace.temporary / f"sources-{worker}"
        listing.write_bytes(b"\0".join(map(os.fsencode, used[worker::workers])))
        tasks.append(partial(probe, request | {"sources": str(listing)}))
    process.run_in_parallel(tasks)
