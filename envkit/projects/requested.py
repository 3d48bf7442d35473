"""Add to a project the packages that the user asked for directly, now or in an earlier build."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envkit.errors import UsageError
from envkit.locks.lock import Lock
from envkit.locks.names import name_of
from envkit.projects.origin import CommandLine
from envkit.projects.project import Dependency, Project
from envkit.projects.readers.pip_lines import parse_dependency
from envkit.registries.credentials import strip_url_credentials

_FILE_SUFFIXES = (".txt", ".yml", ".yaml", ".toml")
_USUAL_FILE_NAME = re.compile(r"requirements|constraints|environment|pyproject|conda-lock", re.I)


def with_command_line(project: Project, packages: Sequence[str]) -> Project:
    """Add the packages that --with or `envkit add` names."""
    return project.adding(map(_parse_argument, dict.fromkeys(map(str.strip, packages))))


def with_earlier_requests(project: Project, lock: Lock) -> Project:
    """Add what a lock was asked for, unless the project names it anew. Commits stay as locked."""
    names = {each.name for each in project.dependencies if not each.is_constraint}
    urls = {strip_url_credentials(each.url) for each in project.dependencies if each.url}
    sources = {package.name: package.source for package in lock.pypi}
    earlier = []
    for requirement in lock.requested:
        name = name_of(requirement)
        written = sources.get(name) or requirement
        if name not in names and written.split()[-1] not in urls:
            earlier.append(Dependency(name, written=written))
    return project.with_dependencies([*earlier, *project.dependencies])


def _parse_argument(argument: str) -> Dependency:
    editable = re.fullmatch(r"(?:-e|--editable)[= ]*(.+)", argument)
    text = editable[1] if editable else argument
    if _is_project_file(text):
        raise UsageError(f"{text} is a file of packages.", f"Give it as: --file {text}")
    return parse_dependency(text, CommandLine(), Path(), is_editable=bool(editable))


def _is_project_file(text: str) -> bool:
    """Tell a file from a package, a repository or a directory with a name like ruamel.yaml."""
    if not text.lower().endswith(_FILE_SUFFIXES):
        return False
    path = os.path.expanduser(text)
    if os.path.exists(path):
        return os.path.isfile(path)
    # A file that is in another directory must not be taken for a stranger's package on PyPI.
    return "git+" not in text and bool(_USUAL_FILE_NAME.search(os.path.basename(text)))
