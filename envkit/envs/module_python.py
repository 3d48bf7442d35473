"""The Python that modules bring."""

import os
import shutil

from envkit.envs.installed import InstalledPython, describe_python
from envkit.errors import EnvkitError
from envkit.sites.modules import Loaded


def python_of(loaded: Loaded, *, or_the_systems: bool = False) -> InstalledPython | None:
    """`or_the_systems`: a module may add packages to a Python that is there without it."""
    added = os.pathsep.join(loaded.added("PATH"))
    paths = [added, os.defpath] if or_the_systems and loaded.added("PYTHONPATH") else [added]
    names = (shutil.which(name, path=path) for path in paths for name in ("python3", "python"))
    executable = next(filter(None, names), None)
    if executable is None:
        return None
    own = {"PYTHONPATH": os.pathsep.join(loaded.added("PYTHONPATH")), "PYTHONNOUSERSITE": "1"}
    python = describe_python([executable], loaded.variables | own, with_missing=True)
    if python is None:
        raise EnvkitError(
            f"{executable}, of {', '.join(loaded.asked)}, does not start or is older than 3.6.",
            "Choose another module: `module avail python` lists them.",
        )
    return python
