"""Conda's files: `conda list` in its forms, environment.yml, and conda-lock.yml."""

import re
from dataclasses import replace
from pathlib import Path

from yaml import MappingNode, Node

from envkit.errors import UsageError
from envkit.projects.project import Change, Dependency, Project, malformed, place_of
from envkit.projects.readers.conda_specs import add_package, drop_channel, read_spec
from envkit.projects.readers.requirements import RequirementsReader, read_comment
from envkit.projects.readers.yaml_nodes import compose, items, place, table, text_of
from envkit.system.text import lines_of


def read_list(path: Path, text: str, project: Project) -> None:
    for number, line in enumerate(map(str.strip, lines_of(text)), 1):
        if line and not line.startswith(("#", "@")):
            # Plain `conda list` has columns: name, version, build and channel.
            columns = re.fullmatch(r"([\w.-]+)\s+([0-9]\S*)\s+([\w.<>]+)(\s+\S+)?", line)
            spec = "=".join(columns.groups()[:3]).replace("<pip>", "pypi_0") if columns else line
            read_spec(spec, place_of(path, number), project)


def read_yaml(path: Path, text: str, project: Project) -> None:
    keys = table(compose(text, path), path)
    for number, line in enumerate(lines_of(text)[:5], 1):
        if "envkit entry" in line:
            read_comment(line.strip(), place_of(path, number), project)
    if "package" in keys:
        _read_lock(keys, path, project)
    elif "dependencies" in keys:
        _read_environment(keys, path, project)
    else:
        raise UsageError(f"{path} has no `dependencies:`.", "Is it the environment's file?")


def _read_environment(keys: dict[str, Node], path: Path, project: Project) -> None:
    for channel in items(keys.get("channels"), path):
        drop_channel(text_of(channel, path), place(channel, path), project)
    for key, reason in (
        ("prefix", "It is a folder on the machine that wrote the file."),
        ("variables", "Set them in your job script."),
    ):
        if key in keys:
            project.changes.append(Change(key, "drop", reason, f"{place(keys[key], path)}: {key}"))
    reader = RequirementsReader(project)
    for item in items(keys["dependencies"], path):
        if not isinstance(item, MappingNode):
            read_spec(text_of(item, path), place(item, path), project)
        else:
            _read_section(item, path, reader)


def _read_section(section: Node, path: Path, reader: RequirementsReader) -> None:
    for key, value in table(section, path).items():
        if key == "pip":
            for line in items(value, path):
                reader.read_line(text_of(line, path), place(line, path), path.parent)
        elif key in ("sel(linux)", "sel(unix)"):
            read_spec(text_of(value, path), place(value, path), reader.project)
        elif not key.startswith("sel("):
            raise malformed(place(section, path), key, "is neither a package nor `pip:`")


def _read_lock(keys: dict[str, Node], path: Path, project: Project) -> None:
    if text_of(keys.get("version"), path) not in ("", "1"):
        raise UsageError(f"{path} is not version 1 of conda-lock's format.", "Use its source file.")
    packages = [(place(node, path), table(node, path)) for node in items(keys["package"], path)]
    platforms = [text_of(fields.get("platform"), path) for _, fields in packages]
    platform = "linux-64" if "linux-64" in platforms else next(iter(platforms), "")
    if platform != "linux-64":
        project.note(f"The file has no packages for linux-64, so those for {platform} are read.")
    reader = RequirementsReader(project)
    for where, fields in packages:
        told = {
            key: text_of(fields.get(key), path) for key in ("name", "version", "url", "category")
        }
        if text_of(fields.get("platform"), path) != platform:
            continue
        if not told["name"] or not told["version"]:
            raise UsageError(f"{where}: the package lacks its name or version.", "Lock it again.")
        if told["category"] not in ("", "main"):
            project.note(f"The packages of the category {told['category']} are not installed.")
        elif text_of(fields.get("manager"), path) == "pip":
            source = (
                f" @ {told['url']}" if told["url"].startswith("git+") else f"=={told['version']}"
            )
            reader.read_line(told["name"] + source, where, path.parent)
        else:
            is_python = "python" in table(fields.get("dependencies"), path)
            spec = f"{told['name']}={told['version']}"
            dependency = Dependency(told["name"], f"=={told['version']}", place=where, written=spec)
            add_package(project, replace(dependency, from_conda=True, is_python=is_python))
