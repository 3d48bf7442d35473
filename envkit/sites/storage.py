"""Choose a prefix, and tell how much room it has."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from envkit.errors import EnvkitError, UsageError
from envkit.progress import size_text
from envkit.sites.profile import Site, Storage
from envkit.sites.recognition import known_site
from envkit.sites.variables import user_name
from envkit.system.files import absolute, nearest_existing

# The loader splits its path on `:` and `;` and expands `$`. Conda pastes the prefix into
# Python and shell source unquoted.
_UNUSABLE = re.compile(r"""[:;$'"`\\]""")


@dataclass(frozen=True)
class ChosenPrefix:
    path: Path
    source: str

    @property
    def is_explicit(self) -> bool:
        return self.source == "--prefix"


@dataclass(frozen=True)
class Room:
    free_bytes: int
    free_inodes: int | None
    """None where the file system does not count them."""

    def __str__(self) -> str:
        inodes = "" if self.free_inodes is None else f" and {self.free_inodes:,} inodes"
        return f"{size_text(self.free_bytes)}{inodes} free"

    def holds(self, size: int, inodes: int) -> bool:
        return self.free_bytes >= size and (self.free_inodes is None or self.free_inodes >= inodes)


def default_prefixes(site: Site | None = None) -> list[ChosenPrefix]:
    site = site or known_site()
    return [
        *_from_variables("ENVKIT_PREFIX"),
        *(_from_site(site) if site else ()),
        *_from_variables("SCRATCH", "OAK", "WORK"),
        ChosenPrefix(platformdirs.user_data_path(), "your data folder"),
    ]


def _from_variables(*names: str) -> list[ChosenPrefix]:
    named = [(name, os.environ.get(name, "")) for name in names]
    return [ChosenPrefix(absolute(value), f"${name}") for name, value in named if value.strip()]


def _from_site(site: Site) -> Iterator[ChosenPrefix]:
    for role in site.prefix:
        storage = site.storage[role]
        if storage.directory and os.path.isdir(storage.directory):
            own = storage.directory / user_name() if storage.shared else storage.directory
            yield ChosenPrefix(own, f"{site.title}'s {role} storage")


def storage_of(path: Path, site: Site) -> Storage | None:
    """The innermost of the site's storage that holds a path."""
    real = Path(os.path.realpath(path))
    directories = {
        Path(os.path.realpath(s.directory)): s for s in site.storage.values() if s.directory
    }
    return next((directories[each] for each in (real, *real.parents) if each in directories), None)


def lasting_prefix(site: Site) -> Path | None:
    places = ((each.path, storage_of(each.path, site)) for each in _from_site(site))
    return next((path for path, storage in places if not (storage and storage.purge_days)), None)


def purge_warning(prefix: Path, site: Site) -> str | None:
    storage = storage_of(prefix, site)
    if not storage or not storage.purge_days:
        return None
    lasting = f" {path} is not purged." if (path := lasting_prefix(site)) else ""
    return (
        f"{site.title} {storage.purge_rule} in {storage.directory}. "
        f"`envkit repair` can then restore the environment.{lasting}"
    )


def home_warning(prefix: Path) -> str | None:
    if not prefix.resolve().is_relative_to(Path.home().resolve()):
        return None
    return f"{prefix} is in your home. On a cluster, give --prefix a scratch folder."


def choose_prefix(typed: str | None, site: Site | None = None) -> ChosenPrefix:
    if typed is not None and not typed.strip():
        raise UsageError(
            "--prefix is empty. Is the variable that you gave it, like $SCRATCH, set here?",
            "Give a folder on scratch or group storage, or leave --prefix out.",
        )
    told = None if typed is None else ChosenPrefix(absolute(typed), "--prefix")
    chosen = told or default_prefixes(site)[0]
    if not nearest_existing(chosen.path).is_dir():
        raise UsageError(f"{nearest_existing(chosen.path)} is not a folder.", "Choose a --prefix.")
    for spelling in (str(chosen.path), os.path.realpath(chosen.path)):
        found = _UNUSABLE.search(spelling)
        if found or not spelling.isprintable():
            what = repr(found[0]) if found else "an unprintable character"
            raise UsageError(
                f"The prefix {spelling!r} contains {what}, which breaks library paths and scripts.",
                "Choose a --prefix without any of  : ; $ ' \" ` \\",
            )
    return chosen


def room_at(path: Path) -> Room:
    disk = os.statvfs(nearest_existing(path))
    return Room(disk.f_bavail * disk.f_frsize, disk.f_favail if disk.f_files else None)


def require_room(path: Path, size: int, inodes: int, hint: str) -> None:
    room = room_at(path)
    if not room.holds(size, inodes):
        raise EnvkitError(
            f"{path} has {room}; this needs about {size_text(size)} and {inodes:,} inodes.", hint
        )


def require_writable(path: Path, hint: str) -> None:
    existing = nearest_existing(path)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise EnvkitError(f"You cannot write into {existing}.", hint)
