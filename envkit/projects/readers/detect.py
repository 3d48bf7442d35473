"""Read a project's file. Its form is told by its content, as names mislead."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from envkit.errors import UsageError
from envkit.locks.bundle import is_bundle, lock_in
from envkit.locks.lock import Lock, parse_lock
from envkit.locks.requests import name_of
from envkit.projects.project import Dependency, Project
from envkit.projects.readers.pip_lines import parse_dependency
from envkit.projects.readers.requirements import RequirementsReader
from envkit.registries.credentials import strip_url_credentials
from envkit.system.documents import read_text

_USUAL = ("requirements.txt", "environment.yml", "environment.yaml", "pyproject.toml")
_YAML = re.compile(r"^[ \t]*[\"']?(dependencies|package|channels)[\"']?[ \t]*:", re.I | re.M)
_TOML = re.compile(r"^[ \t]*\[\[?(project|tool|build-system|conda|pypi)\b.*\]", re.M)
_CONDA_HEADING = re.compile(
    r"^[ \t]*(@explicit|# *\$ conda create --name <env>|# *packages in environment at)", re.I | re.M
)
_CONDA_LINE = re.compile(r"^[ \t]*[\w.:-]+ ?= ?[0-9]", re.M)


def read_file(path: Path) -> Project | Lock:
    if path.is_dir():
        found = [path / name for name in _USUAL if (path / name).exists()]
        hint = f"Name one file, like {found[0] if found else path / _USUAL[0]}."
        raise UsageError(f"{path} is a folder.", hint)
    if is_bundle(path):
        return lock_in(path)
    text = re.sub(r"\r\n?", "\n", read_text(path, "replace"))
    if "\0" in text or (
        text.lstrip().startswith(("{", "<")) and not text.lstrip().startswith("<<")
    ):
        raise UsageError(
            f"{path} is not a list of packages.",
            "envkit reads requirements.txt, environment.yml, pyproject.toml, conda-lock.yml, "
            "`conda list --export`, and its own locks and bundles.",
        )
    project = Project()
    if path.suffix.lower() == ".toml" or _TOML.search(text):
        return _read_toml(path, text, project)
    if path.suffix.lower() in (".yml", ".yaml") or _YAML.search(text):
        from envkit.projects.readers.conda_files import read_yaml

        read_yaml(path, text, project)
    elif _is_conda_list(text):
        from envkit.projects.readers.conda_files import read_list

        read_list(path, text, project)
    else:
        RequirementsReader(project).read(path, text)
    return project


def add_typed_dependencies(typed: Sequence[str], project: Project) -> None:
    """Add what --with or `envkit add` names."""
    for text in dict.fromkeys(map(str.strip, typed)):
        path = re.fullmatch(r"(?:-e|--editable)[= ]*(.+)", text)
        dependency = parse_dependency(
            path[1] if path else text, "", Path(), project, is_editable=bool(path)
        )
        if dependency and text.endswith((".txt", ".yml", ".yaml", ".toml")):
            raise UsageError(f"{text} is a file of packages.", f"Give it to create: --file {text}")
        if dependency:
            project.add(dependency)


def keep_requested(lock: Lock, project: Project) -> None:
    """Add what a lock was asked for, unless the project names it anew. Commits stay."""
    named = {dependency.name for dependency in project.dependencies if not dependency.is_constraint}
    sources = {package.name: package.source for package in lock.pypi}
    kept = [
        Dependency(name_of(each), written=sources.get(name_of(each)) or each)
        for each in lock.requested
    ]
    places = {
        strip_url_credentials(dependency.url)
        for dependency in project.dependencies
        if dependency.url
    }
    project.dependencies[:0] = [
        dependency
        for dependency in kept
        if dependency.name not in named and dependency.written.split()[-1] not in places
    ]


def _is_conda_list(text: str) -> bool:
    """One `=` among pip's `==` is a slip, and gets pip's error for its line."""
    lines = [line for line in text.split("\n") if line.strip() and line.lstrip()[0] != "#"]
    has_pips = any("==" in line or line.lstrip().startswith("-") for line in lines)
    is_mostly = 2 * len(_CONDA_LINE.findall(text)) > len(lines) and not has_pips
    return is_mostly or bool(_CONDA_HEADING.search(text))


def _read_toml(path: Path, text: str, project: Project) -> Project | Lock:
    from envkit.projects.readers.pyproject import read_pyproject

    try:
        tables = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise UsageError(f"Cannot read {path}: {cause}.", "Correct that line.") from error
    if "inputs" in tables and "entry" in tables:
        return parse_lock(text, path)
    read_pyproject(path, text, tables, project)
    return project
