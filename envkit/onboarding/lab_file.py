"""Read a lab file."""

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
from envkit.system.documents import hint_for_lookalike, read_tables, without_regex

FORMAT_VERSION = 1
DEFAULT_NAME = "envkit.toml"
MAX_ENVIRONMENTS = 50
MAX_PACKAGES = 5000
OneWord = Annotated[str, msgspec.Meta(pattern=r"^[\w@.:+/,=${}-]+\Z")]
Directory = Line | tuple[Line, ...]
"""A directory, or several of which the first whose variables are set is used."""


class Environment(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Is an [envs.NAME] table."""

    entry: Line | None = None
    kind: Line | None = None
    python: Line | None = None
    packages: Annotated[tuple[Line, ...], msgspec.Meta(max_length=MAX_PACKAGES)] = ()
    conda: Annotated[tuple[Line, ...], msgspec.Meta(max_length=MAX_PACKAGES)] = ()
    build_tools: bool = False
    file: Line | None = None
    cuda: Line | None = None
    modules: tuple[ModuleName, ...] = ()
    kernel: bool = True
    packed: bool | None = None
    shared: Directory | None = None
    """The prefix on which the maintainer builds it for everybody."""


class SiteChoice(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Is the [site] table."""

    name: Line | None = None
    account: OneWord | None = None
    partition: Word | None = None
    qos: Word | None = None
    mail: OneWord | None = None


class Install(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Is the [install] table."""

    source: Line | None = None
    prefix: Directory = ()
    module: ModuleName | None = None


class LabFile(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Is the whole file."""

    version: int
    name: Line | None = None
    prefix: Directory | None = None
    datasets: tuple[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z][\w-]*\Z")], ...] = ()
    packed: bool | None = None
    """The default for its environments."""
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
    """Holds a lab file's content and its path, from which relative paths in it start."""

    path: Path
    file: LabFile

    @property
    def title(self) -> str:
        return self.file.name or self.path.name

    def beside(self, name: str) -> Path:
        """Resolve a path in the file against the file's own directory."""
        return self.path.parent / os.path.expanduser(name)

    def directory(self, value: Directory, key: str) -> str:
        """Expand the directory under a key, or raise if its variables are not set."""
        spellings = alternatives_of(value)
        found = next(filter(None, map(expanded, spellings)), None)
        if found is None:
            raise EnvkitError(
                f"{self.path.name}: {key} is {' or '.join(spellings)}, which is not set here.",
                "Log in to the cluster, or set the variable.",
            )
        return str(self.beside(found))

    def error_in(self, key: str, error: EnvkitError) -> EnvkitError:
        """Return an error again, with the file's name and the key that it is about."""
        kind = UsageError if isinstance(error, UsageError) else EnvkitError
        return kind(f"{self.path.name}, {key}: {error.message}", error.hint, error.detail)


def alternatives_of(value: Directory) -> tuple[str, ...]:
    """List a directory's alternatives, whether the file gives one or several."""
    return (value,) if isinstance(value, str) else value


def lab_path(given: Path | None) -> Path:
    """Return the lab file that an argument means: a file, its directory, or by default here."""
    path = Path(os.path.abspath(given or DEFAULT_NAME))
    return path / DEFAULT_NAME if path.is_dir() else path


def read_lab(given: Path | None) -> Lab:
    """Read and validate a lab file."""
    path = lab_path(given)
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
            _convert_table(table, Environment, path, f"envs.{checked_name(name)}")
    for key, shape in (("site", SiteChoice), ("install", Install)):
        _convert_table(tables.get(key, {}), shape, path, key)
    lab = Lab(path, _convert_table(tables, LabFile, path, ""))
    names = [name.lower() for name in lab.file.envs]
    if not names or len(set(names)) < len(names):
        raise UsageError(
            f"{path} has {'names that differ only in letter case' if names else 'no environment'}.",
            'Give each a table like [envs.vision], with entry = "tf-2.4-gpu".',
        )
    return lab


def _convert_table(table: Any, shape: type[T], path: Path, place: str) -> T:
    """Convert one table, with an error that names the key in the lab file's own terms."""
    if isinstance(table, dict):
        for key in table:
            if key not in shape.__struct_fields__:
                where = f"[{place}] has" if place else "it has"
                hint = _unknown_key_hint(table, key, shape)
                raise UsageError(f"{path}: {where} the unknown key {key[:60]!r}.", hint)
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        what, _, at = without_regex(error).partition(" - at `$.")
        key = ".".join(filter(None, [place, at.rstrip("`")]))
        hint = 'Text and versions go in quotes, and lists in brackets: packages = ["pandas"]'
        hint = hint_for_lookalike(error, table) or hint
        raise UsageError(f"{path}: {key}: {re.sub(r'[`]| [|] null', '', what)}.", hint) from error


def _unknown_key_hint(table: dict[str, Any], key: str, shape: type[Table]) -> str:
    if shape is Environment and isinstance(table[key], dict):
        return 'A name with a dot needs quotes: [envs."tf-2.4"]'
    own = shape.__struct_fields__
    places = [place for other, place in _TABLES.items() if key in other.__struct_fields__]
    nearest = f"It belongs {places[0]}. " if places else did_you_mean(key.lower(), own)
    return f"{nearest}The keys here are {', '.join(own)}."
