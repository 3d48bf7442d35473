"""Read the output of `conda list`, with or without --export or --explicit."""

import re

from envkit.projects.origin import FileLine
from envkit.projects.project import Project
from envkit.projects.readers.base import ProjectBuilder, ProjectFile, Syntax
from envkit.projects.readers.conda_specs import read_spec
from envkit.system.text import lines_of

_HEADING = re.compile(
    r"^[ \t]*(@explicit|# *\$ conda create --name <env>|# *packages in environment at)", re.I | re.M
)
_EXPORTED_LINE = re.compile(r"^[ \t]*[\w.:-]+ ?= ?[0-9]", re.M)
# Name, version, build and channel.
_COLUMNS = re.compile(r"([\w.-]+)\s+([0-9]\S*)\s+([\w.<>]+)(\s+\S+)?")


def recognizes(file: ProjectFile) -> bool:
    if file.syntax is not Syntax.LINES:
        return False
    if _HEADING.search(file.text):
        return True
    lines = [line for line in map(str.strip, lines_of(file.text)) if line and line[0] != "#"]
    # One `=` among pip's `==` is a slip, and gets pip's error for its line.
    if any("==" in line or line.startswith("-") for line in lines):
        return False
    return len(_EXPORTED_LINE.findall(file.text)) > len(lines) / 2


def read(file: ProjectFile) -> Project:
    builder = ProjectBuilder()
    for number, line in enumerate(map(str.strip, lines_of(file.text)), 1):
        if not line or line.startswith(("#", "@")):
            continue
        if columns := _COLUMNS.fullmatch(line):
            line = "=".join(columns.groups()[:3]).replace("<pip>", "pypi_0")
        read_spec(line, FileLine(file.path, number), builder)
    return builder.build()
