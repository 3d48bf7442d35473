"""Tell the name of the package in a directory, without building it."""

import configparser
import contextlib
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from envkit.errors import UsageError
from envkit.projects.readers.base import ProjectFile, Syntax
from envkit.system.documents import read_text

_NAME_IN_SETUP_CALL = re.compile(r"""\bsetup\([^()]*?\bname\s*=\s*["']([\w.-]+)["']\s*[,)]""")


def declared_name(directory: Path) -> str | None:
    """Return the normalized name that a project's files state, or None if its code computes it."""
    readers = {
        "pyproject.toml": _name_in_pyproject,
        "setup.cfg": _name_in_setup_cfg,
        "setup.py": _name_in_setup_py,
    }
    for file, read in readers.items():
        # The build reports a faulty file in better words.
        with contextlib.suppress(UsageError, configparser.Error, OSError):
            if (directory / file).is_file() and (name := read(directory / file)):
                return canonicalize_name(name)
    return None


def _name_in_pyproject(path: Path) -> str | None:
    file = ProjectFile(path)
    if file.syntax is not Syntax.TOML:
        return None
    match file.toml:
        case {"project": {"name": str(name)}} | {"tool": {"poetry": {"name": str(name)}}}:
            return name
    return None


def _name_in_setup_cfg(path: Path) -> str | None:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(read_text(path))
    return parser.get("metadata", "name", fallback=None)


def _name_in_setup_py(path: Path) -> str | None:
    found = _NAME_IN_SETUP_CALL.search(read_text(path))
    return found[1] if found else None
