"""pip's requirements files."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from envkit.compat.versions import series
from envkit.errors import UsageError
from envkit.projects.project import (
    MAX_DEPENDENCIES,
    Change,
    Dependency,
    Project,
    malformed,
    place_of,
    shown,
)
from envkit.projects.readers.pip_lines import parse_dependency
from envkit.system.documents import read_text
from envkit.system.text import lines_of

MAX_DEPTH = 20
MAX_FILES = 200
# With a hash for each of a package's few hundred wheels.
MAX_LINE_CHARACTERS = 100_000
_OPTION = re.compile(r"(--[a-z-]+|-[a-zA-Z])[=\s]*(.*)")
_LONG = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url"}
_LONG |= {"-f": "--find-links"}
_ELSEWHERE = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host", "--no-index")
_HOW = ("--pre", "--no-binary", "--only-binary", "--prefer-binary", "--use-feature", "--no-deps")
_PYTHON_COMMENT = re.compile(
    r"#\s*(?:(?:requires?|needs|tested (?:with|on)|use|for|.*pip-compile with|conda create .*)\W+)?"
    r"python\s*(?:==?|version:?|:)?\s*([23]\.[0-9]+)",
    re.I,
)
_ENTRY_COMMENT = re.compile(r"#\s*envkit entry:\s*(\S+)", re.I)


def read_comment(comment: str, place: str, project: Project) -> None:
    if entry := _ENTRY_COMMENT.match(comment):
        project.entry = entry[1]
    elif not project.python and (python := _PYTHON_COMMENT.match(comment[:200])):
        project.python = Dependency(
            "python", f"=={python[1]}.*", place=place, written=comment[:200]
        )


@dataclass
class RequirementsReader:
    project: Project
    _open: list[str] = field(default_factory=list)
    _done: set[tuple[str, bool]] = field(default_factory=set)

    def read(self, path: Path, text: str, *, is_constraint: bool = False) -> None:
        self._open.append(os.path.realpath(path))
        for number, line in self._logical_lines(path, text):
            self.read_line(line, place_of(path, number), path.parent, is_constraint=is_constraint)
        self._open.pop()

    def read_line(
        self, line: str, place: str, directory: Path, *, is_constraint: bool = False
    ) -> None:
        line = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: os.environ.get(m[1], m[0]), line)
        if len(line) > MAX_LINE_CHARACTERS or "\0" in line:
            raise malformed(place, line, "is too long to be a requirement, or is not text")
        line = " ".join(line.split()) if re.search(r"\s{9}", line) else line
        option = _OPTION.fullmatch(line)
        name, value = (_LONG.get(option[1], option[1].lower()), option[2]) if option else ("", line)
        if name in ("--requirement", "--constraint"):
            self.include(value, place, directory, is_constraint or name == "--constraint")
        elif name in ("", "--editable"):
            text, *options = re.split(r"\s+(?=--[a-z])", value)
            dependency = parse_dependency(
                _unquoted(text), place, directory, self.project, is_editable=bool(name)
            )
            hashes = re.findall(r"--hash[=\s]+sha256:(\w+)", " ".join(options).lower())
            if dependency and dependency.name == "python":
                self.project.python = replace(dependency, specifier=_as_series(dependency))
            elif dependency:
                self.project.add(
                    replace(dependency, hashes=tuple(hashes), is_constraint=is_constraint)
                )
            if other := [
                each for each in options if not re.match(r"--hash[= ]+sha256:", each, re.I)
            ]:
                self._drop(other[0].split("=")[0], line, place, "envkit decides how to install.")
        elif name in _ELSEWHERE:
            reason = "Packages come from the index in your own pip or uv settings."
            self._drop(name, line, place, reason)
        elif name in _HOW:
            self._drop(name, line, place, "envkit decides how to install.")
        elif name != "--require-hashes":
            raise malformed(place, line, "is not an option of a requirements file")

    def include(self, typed: str, place: str, directory: Path, is_constraint: bool) -> None:
        path = directory / _unquoted(typed).replace("\\", "/")
        real = os.path.realpath(path)
        if "://" in typed or not os.path.isfile(path):
            raise malformed(place, typed, "is not a file here", "Put a copy beside this file.")
        if real in self._open:
            raise malformed(
                place, typed, "includes itself, through this file", "Remove one -r or -c."
            )
        if len(self._open) >= MAX_DEPTH or len(self._done) >= MAX_FILES:
            raise UsageError(
                f"{place} is past the limit of {MAX_FILES} included files, {MAX_DEPTH} deep.",
                "Join some of them.",
            )
        if (real, is_constraint) not in self._done:
            self._done.add((real, is_constraint))
            self.read(path, read_text(path, "replace"), is_constraint=is_constraint)

    def _drop(self, option: str, line: str, place: str, reason: str) -> None:
        if len(self.project.changes) >= MAX_DEPENDENCIES:
            raise UsageError(
                f"{place} is past the limit of {MAX_DEPENDENCIES:,} options.", "Remove them."
            )
        self.project.changes.append(Change(option, "drop", reason, f"{place}: {shown(line)}"))

    def _logical_lines(self, path: Path, text: str) -> Iterator[tuple[int, str]]:
        parts: list[str] = []
        for number, line in enumerate([*lines_of(text), ""], 1):
            # Pasted from a web page, or left by joining files.
            line = line.replace("\xa0", " ").replace("\ufeff", "").strip()
            if line.startswith("#"):
                read_comment(line, place_of(path, number), self.project)
            line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
            parts.append(line.removesuffix("\\").strip())
            if not line.endswith("\\"):
                if whole := " ".join(parts).strip():
                    yield number + 1 - len(parts), whole
                parts = []


def _as_series(python: Dependency) -> str:
    return f"=={series(python.exact)}.*" if python.exact else python.specifier


def _unquoted(text: str) -> str:
    text = text.strip()
    return shlex.split(text)[0] if re.fullmatch(r"""("[^"\\]+"|'[^']+')""", text) else text
