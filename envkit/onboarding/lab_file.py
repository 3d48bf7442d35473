"""The format of a lab file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from envkit.compat.entry import Table
from envkit.envs.prefix import checked_name
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.sites.profile import Line, ModuleName, Word
from envkit.sites.variables import expanded
from envkit.system.documents import read_tables

FORMAT_VERSION = 1
USUAL_NAME = "envkit.toml"
MAX_ENVIRONMENTS = 50
OneWord = Annotated[str, msgspec.Meta(pattern=r"^[\w@.:+/,=${}-]+\Z")]
Directory = Line | tuple[Line, ...]
"""Of several, the first whose variables are set."""


class Environment(Table, frozen=True, kw_only=True, omit_defaults=True):
    entry: Line | None = None
    kind: Line | None = None
    python: Line | None = None
    packages: tuple[Line, ...] = ()
    file: Line | None = None
    cuda: Line | None = None
    modules: tuple[ModuleName, ...] = ()
    kernel: bool = True
    shared: Directory | None = None
    """The prefix on which the maintainer builds it for everybody."""


class SiteChoice(Table, frozen=True, kw_only=True, omit_defaults=True):
    name: Line | None = None
    account: OneWord | None = None
    partition: Word | None = None
    qos: Word | None = None
    mail: OneWord | None = None


class Install(Table, frozen=True, kw_only=True, omit_defaults=True):
    source: Line | None = None
    prefix: Directory = ()
    module: ModuleName | None = None


class LabFile(Table, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    name: Line | None = None
    prefix: Directory | None = None
    datasets: tuple[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z][\w-]*\Z")], ...] = ()
    welcome: str = ""
    site: SiteChoice = SiteChoice()
    install: Install = Install()
    envs: dict[str, Environment] = {}


_TABLES: dict[type[Table], str] = {
    LabFile: "at the top, before any table",
    Environment: "in [envs.NAME]",
    SiteChoice: "in [site]",
    Install: "in [install]",
}
T = TypeVar("T", bound=Table)


@dataclass(frozen=True)
class Lab:
    path: Path
    file: LabFile

    @property
    def title(self) -> str:
        return self.file.name or self.path.name

    def beside(self, name: str) -> Path:
        return self.path.parent / os.path.expanduser(name)

    def directory(self, told: Directory, key: str) -> str:
        spellings = spellings_of(told)
        found = next(filter(None, map(expanded, spellings)), None)
        if found is None:
            raise EnvkitError(
                f"{self.path.name}: {key} is {' or '.join(spellings)}, which is not set here.",
                "Log in to the cluster, or set the variable.",
            )
        return str(self.beside(found))

    def error_in(self, key: str, error: EnvkitError) -> EnvkitError:
        kind = UsageError if isinstance(error, UsageError) else EnvkitError
        return kind(f"{self.path.name}, {key}: {error.message}", error.hint, error.detail)


def spellings_of(told: Directory) -> tuple[str, ...]:
    return (told,) if isinstance(told, str) else told


def lab_path(typed: Path | None) -> Path:
    path = Path(os.path.abspath(typed or USUAL_NAME))
    return path / USUAL_NAME if path.is_dir() else path


def read_lab(typed: Path | None) -> Lab:
    path = lab_path(typed)
    if not os.path.lexists(path):
        raise UsageError(
            f"There is no {path}.", "Name the lab's file. `envkit lab init` drafts one."
        )
    tables = read_tables(path, newest=FORMAT_VERSION)
    if isinstance(tables.get("site"), str):
        tables["site"] = {"name": tables["site"]}
    envs = tables.get("envs")
    if isinstance(envs, dict):
        if len(envs) > MAX_ENVIRONMENTS:
            raise UsageError(f"{path} has over {MAX_ENVIRONMENTS} environments.", "Split it.")
        for name, table in envs.items():
            _converted(table, Environment, path, f"envs.{checked_name(name)}")
    for key, shape in (("site", SiteChoice), ("install", Install)):
        _converted(tables.get(key, {}), shape, path, key)
    lab = Lab(path, _converted(tables, LabFile, path, ""))
    names = [name.lower() for name in lab.file.envs]
    if not names or len(set(names)) < len(names):
        raise UsageError(
            f"{path} has {'names that differ only in letter case' if names else 'no environment'}.",
            'Give each a table like [envs.vision], with entry = "tf-2.4-gpu".',
        )
    return lab


def _converted(table: Any, shape: type[T], path: Path, place: str) -> T:
    for key in table if isinstance(table, dict) else ():
        if key not in shape.__struct_fields__:
            where = f"[{place}] has" if place else "it has"
            raise UsageError(
                f"{path}: {where} the unknown key {key[:60]!r}.", _advice(table, key, shape)
            )
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        what, _, at = str(error).partition(" - at `$.")
        key = ".".join(filter(None, [place, at.rstrip("`")]))
        what = (
            "It is empty, or has a character that it may not" if "matching regex" in what else what
        )
        hint = 'Text and versions go in quotes, and lists in brackets: packages = ["pandas"]'
        raise UsageError(f"{path}: {key}: {re.sub(r'[`]| [|] null', '', what)}.", hint) from error


def _advice(table: dict[str, Any], key: str, shape: type[Table]) -> str:
    if shape is Environment and isinstance(table[key], dict):
        return 'A name with a dot needs quotes: [envs."tf-2.4"]'
    own = shape.__struct_fields__
    homes = [home for other, home in _TABLES.items() if key in other.__struct_fields__]
    nearest = f"It belongs {homes[0]}. " if homes else did_you_mean(key.lower(), own)
    return f"{nearest}The keys here are {', '.join(own)}."
