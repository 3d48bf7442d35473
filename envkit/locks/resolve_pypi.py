"""Resolve the PyPI half of a lock with uv."""

import contextlib
import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envkit.compat.entry import Entry
from envkit.compat.packages import companion_needs, companion_versions
from envkit.locks.lock import PypiPackage
from envkit.locks.placeholder_wheels import write_placeholder_wheels
from envkit.locks.pylock import NoSolutionError, compile_with_uv, describe, locked
from envkit.locks.requests import name_of
from envkit.registries.credentials import strip_url_credentials
from envkit.registries.uv import list_file
from envkit.registries.workspace import Workspace

# Old copies of these cannot talk to today's registries or build today's source archives.
ALWAYS_CURRENT = ("certifi", "pip", "setuptools", "wheel")


@dataclass(frozen=True)
class ResolveRequest:
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    preferred: Sequence[PypiPackage] = ()
    as_of: datetime.date | None = None
    of_any_date: Sequence[str] = ALWAYS_CURRENT
    only_wheels: Sequence[str] = ()
    with_dependencies: bool = True


@dataclass(frozen=True)
class PypiResolver:
    entry: Entry
    python: str
    workspace: Workspace
    preferred: Sequence[PypiPackage] = ()
    """Versions to keep wherever they still fit."""
    provided: Mapping[str, str] | None = None
    """The packages of a module that has the framework. They must be fitted, and not installed."""

    def environment(
        self, requested: Sequence[str], constraints: Sequence[str] = ()
    ) -> tuple[PypiPackage, ...]:
        """The framework and what it needs, CUDA's wheels, and the `requested` packages."""
        if self.provided is not None and not requested:
            return ()
        question = self.question(requested, constraints)
        try:
            packages = self._of_its_time(question, requested)
        except NoSolutionError as error:
            if self.provided is None:
                raise
            hint = "Each must fit the module's own packages. Loosen it, or use --kind venv."
            raise NoSolutionError(error.message, hint, error.detail) from error
        # cuDNN's wheel depends on a cuBLAS wheel that would shadow the toolkit's own.
        exact = self.ask(ResolveRequest(self._cuda, with_dependencies=False)) if self._cuda else []
        by_name = {package.name: package for package in (*packages, *exact)}
        return tuple(package for _, package in sorted(by_name.items()))

    def build_tools(self, preferred: Sequence[PypiPackage]) -> tuple[PypiPackage, ...]:
        return tuple(self.ask(ResolveRequest(["setuptools<81", "wheel"], preferred=preferred)))

    def fits(self, requested: Sequence[str], constraints: Sequence[str] = ()) -> bool:
        return not self.conflict(replace(self.question(requested, constraints), as_of=None))

    def conflict(self, question: ResolveRequest) -> str | None:
        """Why it has no answer, in uv's words."""
        try:
            self._choose(question)
        except NoSolutionError as error:
            return error.detail
        return None

    def ask(self, question: ResolveRequest) -> list[PypiPackage]:
        described = describe(self._choose(question), self.entry, self.python, self.workspace)
        return [locked(package, self.workspace.temporary) for package in described]

    @property
    def _cuda(self) -> Sequence[str]:
        return self.entry.stack.wheels if self.entry.stack else ()

    @cached_property
    def _present(self) -> dict[str, str]:
        """An add-on that depends on `tensorflow` must fit it, and not install it beside a twin."""
        entry = self.entry
        twins = set(entry.framework.distributions) - {entry.package}
        return dict.fromkeys(twins, entry.version) | dict(self.provided or {})

    @cached_property
    def _stand_ins(self) -> list[str]:
        return write_placeholder_wheels(self._present, self.workspace.temporary / "present")

    def question(self, requested: Sequence[str], constraints: Sequence[str]) -> ResolveRequest:
        entry = self.entry
        own = [f"{entry.package}=={entry.version}", "pip"] if self.provided is None else []
        own += [pin.requirement for pin in entry.pins if pin.install]
        own += [need for each in requested for need in companion_needs(entry, name_of(each))]
        limits = [pin.requirement for pin in entry.pins]
        limits += [name + (text or "<0") for name, text in companion_versions(entry).items()]
        limits = [limit for limit in limits if name_of(limit) not in self._present]
        return ResolveRequest(
            requirements=[*own, *requested],
            constraints=[*limits, *self._cuda, *constraints, *self._stand_ins],
            preferred=self.preferred,
            as_of=entry.as_of,
        )

    def _of_its_time(self, question: ResolveRequest, requested: Sequence[str]) -> list[PypiPackage]:
        """The user may want something newer than the release, and mirrors may lack dates."""
        versioned = [
            name_of(each) for each in requested if re.search("[=>]", each) and "@" not in each
        ]
        attempts = [question]
        if question.as_of and versioned:
            attempts.append(replace(question, of_any_date=[*ALWAYS_CURRENT, *versioned]))
        if question.as_of and (requested or self.preferred):
            attempts.append(replace(question, as_of=None))
        for attempt in attempts[:-1]:
            with contextlib.suppress(NoSolutionError):
                return self._preferring_wheels(attempt)
        return self._preferring_wheels(attempts[-1])

    def _preferring_wheels(self, question: ResolveRequest) -> list[PypiPackage]:
        """Users may have no compiler: take an older wheel over a newer source archive."""
        packages = self.ask(question)
        tried = {package.name for package in question.preferred if package.is_source}
        while sources := [
            p.name for p in packages if p.is_source and p.files and p.name not in tried
        ]:
            tried.add(sources[0])
            stricter = replace(question, only_wheels=[*question.only_wheels, sources[0]])
            with contextlib.suppress(NoSolutionError):
                packages, question = self.ask(stricter), stricter
        return packages

    def _choose(self, question: ResolveRequest) -> list[str]:
        workspace = self.workspace
        # uv keeps the versions that it finds in its output file, where it can.
        pins = list_file(workspace, "resolved.txt", (each.pin for each in question.preferred))
        options = [
            list_file(workspace, "asked.in", question.requirements),
            f"--constraints={list_file(workspace, 'pins.txt', question.constraints)}",
            *(f"--no-emit-package={name}" for name in self._present),
            *(f"--only-binary={name}" for name in question.only_wheels),
            *([] if question.with_dependencies else ["--no-deps"]),
        ]
        if question.as_of:
            options += [f"--exclude-newer={question.as_of}T23:59:59Z"]
            options += [f"--exclude-newer-package={name}=false" for name in question.of_any_date]
        options += ["--no-annotate", "--output-file", pins]
        compile_with_uv(options, self.entry, self.python, workspace)
        lines = (workspace.temporary / pins).read_text(encoding="utf-8").splitlines()
        return [strip_url_credentials(line) for line in lines if line.strip() and line[0] != "#"]
