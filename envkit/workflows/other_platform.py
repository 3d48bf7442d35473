"""Let envkit itself run on nodes with another processor, for the doctor's jobs."""

import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import envkit
from envkit.builder.prefix_lock import locked_prefix
from envkit.compat.versions import is_older
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.locks.lock import digest_of
from envkit.locks.pylock import platform_option
from envkit.progress import Progress
from envkit.registries.uv import list_file, run_uv
from envkit.registries.workspace import failure
from envkit.sites.profile import Site
from envkit.sites.storage import choose_prefix

DISTRIBUTION = "hpc-envkit"
OLDEST_PYTHON = "3.11"
# The packages for the node come first, and hide this machine's beside envkit.
_START = (
    "import runpy, sys; sys.path += sys.argv[1:3]; del sys.argv[1:3]; "
    "runpy.run_module('envkit', run_name='__main__')"
)


def envkit_for_nodes(record: EnvRecord, site: Site, progress: Progress) -> str:
    """Fetch envkit's dependencies for an environment's platform, and return the words to run it.

    It runs on the environment's own Python, which is the only one known to be there.
    """
    if is_older(record.python, OLDEST_PYTHON):
        raise EnvkitError(
            f"On {record.entry.platform} the doctor runs on the environment's Python, and needs "
            f"{OLDEST_PYTHON}.",
            "Install envkit on such a node, and run `envkit doctor` there.",
        )
    layout = Prefix(choose_prefix(None, site).path) if record.shared else record.layout
    pins = _pinned_dependencies()
    target = layout.cache / f"envkit-{record.entry.platform}-{digest_of([record.python, pins])}"
    with locked_prefix(layout, progress) as workspace:
        progress.say(f"Fetching what envkit needs on {record.entry.platform}")
        options = ["--python", sys.executable, "--python-version", record.python, "--reinstall"]
        options += [*platform_option(record.entry, workspace), "--only-binary=:all:"]
        listing = list_file(workspace, "own.txt", pins)
        outcome = run_uv(workspace, ["pip", "install", *options, "--target", target, "-r", listing])
        if outcome.status:
            raise failure("Cannot fetch envkit's own packages.", outcome, "Try again.")
    source = Path(envkit.__file__).parent.parent
    return shlex.join(
        map(str, [record.path / "bin/python", "-I", "-S", "-c", _START, target, source])
    )


def _pinned_dependencies() -> list[str]:
    needed = [Requirement(each) for each in metadata.requires(DISTRIBUTION) or ()]
    return [
        f"{re.sub(r'[<>=!~].*', '', str(each))}=={metadata.version(each.name)}"
        for each in needed
        if each.marker is None
    ]
