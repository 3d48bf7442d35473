"""What installers leave undone: dates and bytecode."""

import os
from functools import partial
from pathlib import Path

from envkit.compat.versions import is_older
from envkit.registries.workspace import Workspace
from envkit.system import process
from envkit.system.files import walk


def date_files(build: Path) -> list[str]:
    """Give every file today's date, once. Returns the Python sources, which it passes anyway.

    Packages carry their build dates, so a purge by age would take them the day they arrive.
    """
    sources = []
    for entry in walk(build):
        os.utime(entry, follow_symlinks=False)
        if entry.name.endswith(".py") and entry.is_file(follow_symlinks=False):
            sources.append(entry.path)
    return sources


def compile_bytecode(build: Path, python: str, sources: list[str], workspace: Workspace) -> None:
    # Sources are hard links, which a later install dates anew. Bytecode that is checked
    # against the source's hash survives that; Python 3.6 has only the date to go by.
    mode = [] if is_older(python, "3.7") else ["--invalidation-mode=checked-hash"]
    sources = sorted(sources)
    workers = process.worker_count()
    # With a fixed seed the bytecode is the same each time, so a repair gives the same sums.
    variables = workspace.variables() | {"PYTHONHASHSEED": "0"}
    tasks = []
    for worker in range(workers):
        listing = workspace.temporary / f"sources-{worker}.txt"
        listing.write_bytes(b"\n".join(map(os.fsencode, sources[worker::workers])))
        # The status is not looked at: many packages ship a file or two for Python 2.
        command = [f"{build}/bin/python", "-s", "-m", "compileall", "-fqq", *mode, f"-i{listing}"]
        tasks.append(partial(process.run, command, env=variables, cwd=workspace.temporary))
    process.side_by_side(tasks)
