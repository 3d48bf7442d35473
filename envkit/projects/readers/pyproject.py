"""pyproject.toml: the standard's table, and Poetry's."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envkit.compat.versions import series
from envkit.errors import UsageError
from envkit.projects.project import Dependency, Project, malformed, place_of
from envkit.projects.readers.requirements import RequirementsReader
from envkit.system.documents import converted
from envkit.system.text import lines_of


class Standard(msgspec.Struct, rename="kebab"):
    dependencies: list[str] | None = None
    optional_dependencies: dict[str, list[str]] = {}
    requires_python: str = ""


class PoetryDependency(msgspec.Struct):
    version: str = "*"
    extras: list[str] = []
    optional: bool = False
    markers: str = ""
    platform: str = ""
    python: str = ""
    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    subdirectory: str = ""
    url: str = ""
    path: str = ""
    source: str = ""


class Poetry(msgspec.Struct):
    dependencies: dict[str, str | PoetryDependency | list[PoetryDependency]] = {}
    group: dict[str, object] = {}


class Uv(msgspec.Struct):
    sources: dict[str, object] = {}


class Files(msgspec.Struct):
    file: str | list[str] = []


class Dynamic(msgspec.Struct):
    dependencies: Files | None = None


class Setuptools(msgspec.Struct):
    dynamic: Dynamic = msgspec.field(default_factory=Dynamic)


class Tools(msgspec.Struct):
    uv: Uv = msgspec.field(default_factory=Uv)
    poetry: Poetry = msgspec.field(default_factory=Poetry)
    setuptools: Setuptools = msgspec.field(default_factory=Setuptools)


class Pyproject(msgspec.Struct):
    project: Standard = msgspec.field(default_factory=Standard)
    tool: Tools = msgspec.field(default_factory=Tools)


def read_pyproject(path: Path, text: str, tables: dict[str, Any], project: Project) -> None:
    document = converted(tables, Pyproject, path)
    standard, poetry = document.project, document.tool.poetry.dependencies
    files = document.tool.setuptools.dynamic.dependencies
    place = partial(_place, path, _first_lines(text))
    reader = RequirementsReader(project)
    if standard.requires_python or isinstance(poetry.get("python"), str):
        key = "requires-python" if standard.requires_python else "python"
        told = standard.requires_python or str(poetry["python"])
        versions = _versions(told, place(key))
        project.python = Dependency("python", versions, place=place(key), written=f"{key} {told}")
    if standard.dependencies is not None:
        for requirement in standard.dependencies:
            reader.read_line(requirement.strip(), place(requirement), path.parent)
    elif files:
        for name in [files.file] if isinstance(files.file, str) else files.file:
            reader.include(name, place(name), path.parent, False)
    elif poetry:
        _read_poetry(document.tool.poetry, reader, place, path.parent)
    else:
        raise UsageError(f"{path} lists no dependencies.", "Is there a requirements.txt beside it?")
    _drop_private(document, project)
    if groups := ", ".join([*standard.optional_dependencies, *document.tool.poetry.group]):
        project.note(f"The optional dependencies ({groups}) are not installed; --with adds any.")


def _read_poetry(
    poetry: Poetry, reader: RequirementsReader, place: Callable[[str], str], directory: Path
) -> None:
    for name, told in poetry.dependencies.items():
        for line in _poetry_lines(name, told, place(name)) if name != "python" else ():
            reader.read_line(line, place(name), directory)
        if "|" in str(told):
            note = f"{place(name)}: of the alternatives for {name}, the last is taken."
            reader.project.note(note)


def _drop_private(document: Pyproject, project: Project) -> None:
    """A stranger may have taken a private package's name on PyPI."""
    poetry = document.tool.poetry.dependencies.items()
    names = [
        name
        for name, told in poetry
        if isinstance(told, PoetryDependency) and told.source.lower() not in ("", "pypi")
    ]
    private = {canonicalize_name(name) for name in (*names, *document.tool.uv.sources)}
    for dependency in [each for each in project.dependencies if each.name in private]:
        project.change(
            dependency, "drop", "The file has it from a source of its own. Add it with --with."
        )
        project.dependencies.remove(dependency)


def _first_lines(text: str) -> dict[str, int]:
    """TOML's parser tells no lines, so each is taken to be the first on which the name stands."""
    lines: dict[str, int] = {}
    for number, line in enumerate(lines_of(text), 1):
        for word in re.findall(r"""(?:^\s*|["'])([\w.-]+)""", line.partition("#")[0]):
            lines.setdefault(word, number)
    return lines


def _place(path: Path, lines: dict[str, int], requirement: str) -> str:
    return place_of(path, lines.get(re.split(r"[^\w.-]", requirement.strip())[0], 1))


def _poetry_lines(
    name: str, told: str | PoetryDependency | list[PoetryDependency], place: str
) -> list[str]:
    lines = []
    for each in told if isinstance(told, list) else [told]:
        dependency = PoetryDependency(version=each) if isinstance(each, str) else each
        revision = dependency.rev or dependency.tag or dependency.branch
        url = dependency.url or (dependency.path and f"./{dependency.path}".replace(".//", "/"))
        if dependency.git:
            url = f"git+{dependency.git}{f'@{revision}' * bool(revision)}"
            url += f"#subdirectory={dependency.subdirectory}" * bool(dependency.subdirectory)
        markers = [f"({dependency.markers})"] * bool(dependency.markers)
        markers += [f'sys_platform == "{dependency.platform}"'] * bool(dependency.platform)
        pythons = SpecifierSet(_versions(dependency.python, place))
        markers += [f'python_version {p.operator} "{series(p.version)}"' for p in pythons]
        line = name + f"[{','.join(dependency.extras)}]" * bool(dependency.extras)
        line += f" @ {url}" if url else _versions(dependency.version, place)
        lines += [line + f" ; {' and '.join(markers)}" * bool(markers)] * (not dependency.optional)
    return lines


def _versions(told: str, place: str) -> str:
    """Poetry's `^1.2` and `~1.2`, and a bare version, in the standard's words."""
    parts = []
    # Of alternatives, the last is the newest.
    for operator, version in re.findall(r"([<>=!~^]*)\s*([^\s,<>=!~^]+)", told.rpartition("|")[2]):
        numbers = [int(each) for each in re.findall(r"^[0-9]{1,9}|(?<=\.)[0-9]{1,9}", version)]
        if operator in ("^", "~") and numbers:
            moving = next((i for i, n in enumerate(numbers) if n), len(numbers) - 1)
            moving = moving if operator == "^" else min(1, len(numbers) - 1)
            limit = ".".join(map(str, [*numbers[:moving], numbers[moving] + 1]))
            parts += [f">={version}", f"<{limit}"]
        elif version != "*":
            parts.append(f"{operator if operator not in ('', '=') else '=='}{version}")
    try:
        return str(SpecifierSet(",".join(parts)))
    except InvalidSpecifier as error:
        raise malformed(place, told, "is not a range of versions") from error
