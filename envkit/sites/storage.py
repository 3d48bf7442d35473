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

_NETWORK_FILE_SYSTEMS = (
    *("nfs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs"),
    *("glusterfs", "cifs", "smb", "afs", "dvs", "daos"),
)


@dataclass(frozen=True)
class ChosenPrefix:
    """Holds a prefix, and how it was chosen."""

    path: Path
    source: str
    """Where it came from, in words for the user."""
    is_explicit: bool = False
    """Whether the user gave it with --prefix."""
    variable: str | None = None
    """The environment variable that names it."""


@dataclass(frozen=True)
class Mount:
    """Describes a mounted file system, as /proc/self/mounts does."""

    device: str
    type: str


@dataclass(frozen=True)
class Room:
    """Holds the space that is left on a file system or in a quota."""

    free_bytes: int
    free_inodes: int | None
    """None where the file system does not count them."""

    def __str__(self) -> str:
        inodes = "" if self.free_inodes is None else f" and {self.free_inodes:,} inodes"
        return f"{size_text(self.free_bytes)}{inodes} free"

    def holds(self, size: int, inodes: int) -> bool:
        """Tell whether so many bytes and inodes fit."""
        return self.free_bytes >= size and (self.free_inodes is None or self.free_inodes >= inodes)


def default_prefixes(site: Site | None = None) -> list[ChosenPrefix]:
    """List the prefixes to use without --prefix, best first."""
    site = site or known_site()
    prefixes = _from_variables("ENVKIT_PREFIX")
    if site:
        prefixes += _from_site(site)
    prefixes += _from_variables("SCRATCH", "OAK", "WORK")
    return [*prefixes, ChosenPrefix(platformdirs.user_data_path(), "your data directory")]


def _from_variables(*names: str) -> list[ChosenPrefix]:
    named = [(name, os.environ.get(name, "")) for name in names]
    return [
        ChosenPrefix(absolute(value), f"${name}", variable=name)
        for name, value in named
        if value.strip()
    ]


def _from_site(site: Site) -> Iterator[ChosenPrefix]:
    for role in site.prefix:
        storage = site.storage[role]
        if storage.directory and os.path.isdir(storage.directory):
            path = storage.directory / user_name() if storage.shared else storage.directory
            yield ChosenPrefix(path, f"{site.title}'s {role} storage")


def storage_of(path: Path, site: Site) -> Storage | None:
    """Return the innermost of the site's storage areas that holds a path."""
    real = Path(os.path.realpath(path))
    directories = {
        Path(os.path.realpath(s.directory)): s for s in site.storage.values() if s.directory
    }
    return next((directories[each] for each in (real, *real.parents) if each in directories), None)


def lasting_prefix(site: Site) -> Path | None:
    """Return the first of the site's prefixes that is not purged."""
    for prefix in _from_site(site):
        storage = storage_of(prefix.path, site)
        if not storage or not storage.purge_days:
            return prefix.path
    return None


def purge_warning(prefix: Path, site: Site) -> str | None:
    """Return a warning if the site purges a prefix."""
    storage = storage_of(prefix, site)
    if not storage or not storage.purge_days:
        return None
    warning = (
        f"{site.title} {storage.purge_rule} in {storage.directory}. "
        "`envkit repair` can then restore the environment."
    )
    if lasting := lasting_prefix(site):
        warning += f" {lasting} is not purged."
    return warning


def home_warning(prefix: Path) -> str | None:
    """Return a warning if a prefix is in the user's home."""
    if not prefix.resolve().is_relative_to(Path.home().resolve()):
        return None
    return f"{prefix} is in your home. On a cluster, give --prefix a scratch directory."


def choose_prefix(text: str | None, site: Site | None = None) -> ChosenPrefix:
    """Return the prefix that --prefix gives, or else the first default. Raise if it is unusable."""
    if text is None:
        chosen = default_prefixes(site)[0]
    elif text.strip():
        chosen = ChosenPrefix(absolute(text), "--prefix", is_explicit=True)
    else:
        raise UsageError(
            "--prefix is empty. Is the variable that you gave it, like $SCRATCH, set here?",
            "Give a directory on scratch or group storage, or leave --prefix out.",
        )
    existing = nearest_existing(chosen.path)
    if not existing.is_dir():
        raise UsageError(f"{existing} is not a directory.", "Choose a --prefix.")
    for spelling in (str(chosen.path), os.path.realpath(chosen.path)):
        found = _UNUSABLE.search(spelling)
        if found or not spelling.isprintable():
            character = repr(found[0]) if found else "an unprintable character"
            raise UsageError(
                f"The prefix {spelling!r} contains {character}, "
                "which breaks library paths and scripts.",
                "Choose a --prefix without any of  : ; $ ' \" ` \\",
            )
    return chosen


def room_at(path: Path) -> Room:
    """Measure the free space on the file system that holds a path, or would hold it."""
    disk = os.statvfs(nearest_existing(path))
    return Room(disk.f_bavail * disk.f_frsize, disk.f_favail if disk.f_files else None)


def require_room(path: Path, size: int, inodes: int, hint: str) -> None:
    """Raise unless the file system has room for so many bytes and inodes."""
    room = room_at(path)
    if not room.holds(size, inodes):
        raise EnvkitError(
            f"{path} has {room}; this needs about {size_text(size)} and {inodes:,} inodes.", hint
        )


def require_writable(path: Path, hint: str) -> None:
    """Raise unless the user can write into a directory, or create it."""
    existing = nearest_existing(path)
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise EnvkitError(f"You cannot write into {existing}.", hint)


def mount_of(path: Path) -> Mount:
    """Find the file system that holds a path, or would hold it."""
    real = Path(os.path.realpath(path))
    mounts = {}
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines():
        device, mount_point, file_system, *_ = line.split(" ")
        mounts[Path(mount_point.replace(r"\040", " "))] = Mount(device, file_system)
    return next((mounts[each] for each in (real, *real.parents) if each in mounts), Mount("", ""))


def is_network_storage(path: Path) -> bool:
    """Tell whether other machines are likely to have a path too, by its file system's type."""
    return mount_of(path).type.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS)
