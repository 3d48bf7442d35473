"""Choose the reader for a project's file. Its syntax is told first, in `base.py`."""

from pathlib import Path

from envkit.errors import UsageError
from envkit.locks.lock import Lock
from envkit.projects.project import Project
from envkit.projects.readers import (
    conda_environment,
    conda_list,
    conda_lock,
    envkit_bundle,
    envkit_lock,
    pyproject,
    requirements,
)
from envkit.projects.readers.base import ProjectFile, Reader

# The first that recognizes a file reads it, so each syntax's most general format comes last.
READERS: tuple[Reader, ...] = (
    envkit_bundle,
    envkit_lock,
    pyproject,
    conda_lock,
    conda_environment,
    conda_list,
    requirements,
)
_USUAL_NAMES = ("requirements.txt", "environment.yml", "environment.yaml", "pyproject.toml")


def read_file(path: Path) -> Project | Lock:
    """Read a project's file in any format that envkit knows."""
    if (path / ".envkit").is_dir():
        raise UsageError(f"{path} is an environment.", f"To copy it: envkit copy {path} NEW_NAME")
    if path.is_dir():
        name = next((name for name in _USUAL_NAMES if (path / name).exists()), _USUAL_NAMES[0])
        raise UsageError(f"{path} is a directory.", f"Name one file, like {path / name}.")
    file = ProjectFile(path)
    for reader in READERS:
        if reader.recognizes(file):
            return reader.read(file)
    raise UsageError(
        f"{path} is not a list of packages.",
        "envkit reads requirements.txt, environment.yml, pyproject.toml, conda-lock.yml, "
        "`conda list --export`, and its own locks and bundles.",
    )
