"""What a project asks for, and what envkit changed of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from packaging.specifiers import SpecifierSet

from envkit.errors import EnvkitError, UsageError
from envkit.registries.credentials import strip_url_credentials, without_credentials

MAX_DEPENDENCIES = 5000
MAX_NOTES = 200
WITH_PIP = "installed with pip"
"""The place of a want that is in the environment already."""


@dataclass(frozen=True)
class Dependency:
    name: str
    """In PyPI's normal form. Empty for an address that does not say."""
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    """With its login, if it has one."""
    is_editable: bool = False
    hashes: tuple[str, ...] = ()
    place: str = ""
    """The file and line. Empty for the command line, whose wants envkit never loosens."""
    written: str = ""
    is_constraint: bool = False
    from_conda: bool = False
    is_python: bool | None = None
    """For a conda package: whether it is a Python package, if the file shows that."""

    @property
    def requirement(self) -> str:
        """As pip takes it, and fit to be stored."""
        if not self.place and not self.url and self.written:
            return self.written
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        url = strip_url_credentials(self.url)
        if self.is_editable:
            return f"-e {url}{extras}"
        if url:
            return f"{self.name}{extras} @ {url}" if self.name else url
        return f"{self.name}{extras}{self.specifier}"

    @property
    def label(self) -> str:
        return self.name or strip_url_credentials(self.url)

    @property
    def versions(self) -> SpecifierSet:
        return SpecifierSet(self.specifier, prereleases=True)

    @property
    def exact(self) -> str | None:
        pins = [each.version for each in self.versions if each.operator in ("==", "===")]
        return pins[0] if pins and "*" not in pins[0] else None

    def loosened(self) -> "Dependency":
        return replace(self, specifier="", hashes=())

    def clashes_with(self, specifier: str) -> bool:
        return (self.versions & SpecifierSet(specifier, prereleases=True)).is_unsatisfiable()

    def __str__(self) -> str:
        text = shown(self.written or self.requirement)
        return f"{self.place}: {text}" if self.place else text


Action = Literal["drop", "rename", "loosen", "rewrite", "cap"]


@dataclass(frozen=True)
class Change:
    package: str
    action: Action
    reason: str
    line: str = ""
    """The place and the text that it changes."""

    def __str__(self) -> str:
        return f"{self.action} {self.line or self.package}\n  {self.reason}"


@dataclass
class Project:
    dependencies: list[Dependency] = field(default_factory=list)
    python: Dependency | None = None
    entry: str | None = None
    """The one that a file exported by envkit names."""
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def requirements(self) -> list[str]:
        return list(dict.fromkeys(w.requirement for w in self.dependencies if not w.is_constraint))

    def add(self, dependency: Dependency) -> None:
        if len(self.dependencies) >= MAX_DEPENDENCIES:
            raise UsageError(
                f"{dependency.place} is past the limit of {MAX_DEPENDENCIES:,} packages.", SHORTEN
            )
        self.dependencies.append(dependency)

    def change(self, dependency: Dependency, action: Action, reason: str) -> None:
        self.changes.append(Change(dependency.label, action, reason, str(dependency)))

    def take_back(self, dependency: Dependency, action: Action) -> bool:
        """Whether there was such a change."""
        before = self.changes
        self.changes = [c for c in before if (c.line, c.action) != (str(dependency), action)]
        return len(self.changes) < len(before)

    def forget_changes(self, dependencies: "Iterable[Dependency]") -> None:
        """Of wants that are left out after all."""
        lines = set(map(str, dependencies))
        self.changes = [change for change in self.changes if change.line not in lines]

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_NOTES and text not in self.notes:
            self.notes.append(text)


SHORTEN = "List only what the project imports."


def place_of(path: Path, line: int) -> str:
    return f"{path}, line {line}"


def shown(line: str) -> str:
    return "".join(c if c.isprintable() else " " for c in without_credentials(line[:1000])[:200])


def malformed(place: str, text: str, what: str, hint: str = "Correct that line.") -> UsageError:
    quoted = repr(without_credentials(text.strip()[:1000])[:100])
    return UsageError(f"{place}: {quoted} {what}." if place else f"{quoted} {what}.", hint)


def clash(dependencies: list[Dependency], detail: str = "") -> EnvkitError:
    lines = "\n".join([*map(str, dependencies), *detail.splitlines()])
    places = " and ".join(
        dependency.place or repr(dependency.requirement) for dependency in dependencies[:4]
    )
    return EnvkitError(f"{places} cannot hold together.", "Loosen or remove one of them.", lines)


def require_unchanged(changes: list[Change]) -> None:
    """For --strict. A cap only narrows what the file left open, and any pip meets a bare `pip`."""
    changes = [each for each in changes if each.package != "pip" or not each.line.endswith(": pip")]
    if altered := [change for change in changes if change.action != "cap"]:
        raise EnvkitError(
            "The file cannot be installed as it is, and --strict was given.",
            "Make these changes in the file, or leave out --strict.",
            "\n".join(map(str, altered)),
        )
