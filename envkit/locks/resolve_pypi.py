"""Resolve the PyPI half of a lock with uv."""

import contextlib
import datetime
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from envkit.compat.build import Build
from envkit.compat.versions import is_older
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiFile, PypiPackage
from envkit.locks.requests import name_of
from envkit.locks.stand_ins import write_stand_ins
from envkit.registries.uv import list_file, run_uv
from envkit.registries.workspace import Workspace, failure, known_advice

# Old copies of these cannot talk to today's registries or build today's source archives.
ALWAYS_CURRENT = ("certifi", "pip", "setuptools", "wheel")


class NoSolutionError(EnvkitError):
    """The requirements clash, as opposed to the network or the disk failing."""


@dataclass(frozen=True)
class Question:
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    preferred: Sequence[PypiPackage] = ()
    as_of: datetime.date | None = None
    only_wheels: Sequence[str] = ()
    with_dependencies: bool = True
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class PypiResolver:
    build: Build
    python: str
    workspace: Workspace

    def environment(
        self, requested: Sequence[str], preferred: Sequence[PypiPackage]
    ) -> tuple[PypiPackage, ...]:
        """The framework and what it needs, CUDA's wheels, and the `requested` packages."""
        build = self.build
        cuda = build.stack.wheels if build.stack else ()
        added = [pin.requirement for pin in build.pins if pin.install]
        question = Question(
            requirements=[f"{build.package}=={build.version}", "pip", *added, *requested],
            constraints=[*(pin.requirement for pin in build.pins), *cuda],
            preferred=preferred,
            as_of=build.as_of,
        )
        packages = self._of_its_time(question, or_later=bool(requested or preferred))
        # cuDNN's wheel depends on a cuBLAS wheel that would shadow the toolkit's own.
        exact = self._ask(Question(cuda, with_dependencies=False)) if cuda else []
        by_name = {package.name: package for package in (*packages, *exact)}
        return tuple(package for _, package in sorted(by_name.items()))

    def overlay(
        self, requested: Sequence[str], provided: Mapping[str, str]
    ) -> tuple[PypiPackage, ...]:
        """What `requested` needs beyond the `provided` packages, whose versions it must fit."""
        pins = [p.requirement for p in self.build.pins if name_of(p.requirement) not in provided]
        stand_ins = write_stand_ins(provided, self.workspace.temporary / "provided")
        question = Question(
            requested, [*pins, *stand_ins], as_of=self.build.as_of, left_out=tuple(provided)
        )
        try:
            return tuple(self._of_its_time(question, or_later=True))
        except NoSolutionError as error:
            hint = "Each --with must fit the module's own packages. Loosen it, or use --kind venv."
            raise EnvkitError(error.message, hint, error.detail) from error

    def build_tools(self, preferred: Sequence[PypiPackage]) -> tuple[PypiPackage, ...]:
        return tuple(self._ask(Question(["setuptools<81", "wheel"], preferred=preferred)))

    def _of_its_time(self, question: Question, *, or_later: bool) -> list[PypiPackage]:
        try:
            return self._preferring_wheels(question)
        except NoSolutionError:
            # The user may want something newer than the release, and mirrors may lack dates.
            if not (question.as_of and or_later):
                raise
            return self._preferring_wheels(replace(question, as_of=None))

    def _preferring_wheels(self, question: Question) -> list[PypiPackage]:
        """Users may have no compiler: take an older wheel over a newer source archive."""
        packages = self._ask(question)
        tried = {package.name for package in question.preferred if package.is_source}
        while sources := [p.name for p in packages if p.is_source and p.name not in tried]:
            tried.add(sources[0])
            stricter = replace(question, only_wheels=[*question.only_wheels, sources[0]])
            with contextlib.suppress(NoSolutionError):
                packages, question = self._ask(stricter), stricter
        return packages

    def _ask(self, question: Question) -> list[PypiPackage]:
        workspace = self.workspace
        # An add-on that depends on `tensorflow` must not bring it in beside `tensorflow-cpu`.
        twins = set(self.build.framework.distributions) - {self.build.package}
        # uv offers no platform for every glibc; none of the registry's wheels falls in the gap.
        glibc = "2_17" if is_older(self.build.glibc, "2.27") else "2_28"
        common = ["pip", "compile", "--quiet", "--python", sys.executable]
        common += [
            "--python-version",
            self.python,
            "--python-platform",
            f"x86_64-manylinux_{glibc}",
        ]
        # uv keeps the versions that it finds in its output file, where it can.
        pins = list_file(workspace, "resolved.txt", (each.pin for each in question.preferred))
        options = [
            list_file(workspace, "asked.in", question.requirements),
            f"--constraints={list_file(workspace, 'pins.txt', question.constraints)}",
            f"--excludes={list_file(workspace, 'twins.txt', twins)}",
            *(f"--only-binary={name}" for name in question.only_wheels),
            *([] if question.with_dependencies else ["--no-deps"]),
        ]
        if question.as_of:
            options += [f"--exclude-newer={question.as_of}T23:59:59Z"]
            options += [f"--exclude-newer-package={name}=false" for name in ALWAYS_CURRENT]
        options += [f"--no-emit-package={name}" for name in question.left_out]
        self._compile([*common, *options, "--output-file", pins])
        described = workspace.temporary / "pylock.toml"
        described.unlink(missing_ok=True)
        self._compile([*common, pins, "--no-deps", "--output-file", described.name])
        content = tomllib.loads(described.read_text(encoding="utf-8"))
        return [_package(package) for package in content.get("packages", ())]

    def _compile(self, arguments: Sequence[str]) -> None:
        outcome = run_uv(self.workspace, arguments)
        if outcome.status:
            error = failure(
                f"Cannot find packages that fit {self.build.title} on Python {self.python}.",
                outcome,
                "Check each --with for its spelling, and loosen its version. "
                f"`envkit matrix show {self.build.name}` lists the pins that it must fit.",
            )
            if known_advice(outcome):
                raise error
            raise NoSolutionError(error.message, error.hint, error.detail)


def _package(described: dict[str, Any]) -> PypiPackage:
    files = described.get("wheels") or [described["sdist"]]
    if not all("sha256" in file.get("hashes", {}) for file in files):
        raise EnvkitError(
            f"The package index gives no SHA-256 for {described['name']}, so it cannot be locked.",
            "Use an index that publishes sums.",
        )
    return PypiPackage(
        name=described["name"],
        version=described["version"],
        files=tuple(
            PypiFile(
                name=unquote(PurePosixPath(urlsplit(file.get("url") or file["path"]).path).name),
                sha256=file["hashes"]["sha256"],
                size=file.get("size", 0),
            )
            for file in files
        ),
    )
