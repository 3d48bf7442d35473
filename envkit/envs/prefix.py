"""Name the directories of a prefix, and the files of a build."""

import contextlib
import enum
import os
import re
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import UsageError
from envkit.system.files import drafts_in, is_mine

NAME = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}"
BUILD_NAME = rf"({NAME})\.[0-9a-f]{{8}}"
_BUILD = re.compile(BUILD_NAME)
# Conda packages leave 255 bytes for the prefix inside their binaries.
MAX_PATH_BYTES = 250
PRIVATE = ".envkit"
"""The directory inside a build that holds envkit's own files."""
SHARED = f"{PRIVATE}/shared"
"""In a member's layer, the link to the shared environment."""
DASK_DIRECTORY = "etc/dask"
DASK_SETTINGS = f"{DASK_DIRECTORY}/envkit.yaml"
CONSTRAINTS = f"{PRIVATE}/constraints.txt"


class Mark(enum.Enum):
    """Names the files beside a build that say where it is in its life."""

    UNFINISHED = ".disposable"
    """It is being built, and has never been in use."""
    PENDING = ".pending"
    """It is about to be linked, and may have the user's data. The file names where that was."""
    RETIRED = ".retired"
    """It was replaced or removed, at the file's date. A build without a link is retired anyway."""


def checked_name(name: str) -> str:
    """Return an environment's name, or raise if it cannot be one."""
    if not re.fullmatch(NAME, name):
        raise UsageError(
            f"{name[:80]!r} cannot be an environment's name.",
            "Use up to 64 letters, digits and . _ + -, starting with a letter or digit.",
        )
    return name


@dataclass(frozen=True)
class Prefix:
    """Holds environments. Each is a link in `envs` to a directory in `builds`.

    A finished environment cannot be renamed, because its scripts hold its path. So each is built
    at a final, unique path, and comes into existence when the link is switched to it.
    """

    path: Path

    @property
    def root(self) -> Path:
        return self.path / "envkit"

    @property
    def envs(self) -> Path:
        return self.root / "envs"

    @property
    def builds(self) -> Path:
        return self.root / "builds"

    @property
    def modules(self) -> Path:
        return self.root / "modules"

    @property
    def set_aside(self) -> Path:
        """Return the directory for the user's files that no build could take over."""
        return self.root / "replaced"

    @property
    def mutex(self) -> Path:
        return self.builds / "lock"

    @property
    def cache(self) -> Path:
        """Return this user's cache directory."""
        usual = self.root / "cache"
        # `clean` deletes in it, and a link may lead to directories of the user's own.
        if usual.is_symlink():
            return self.root / f"cache-{os.geteuid()}"
        return _own(usual, usual / f"user-{os.geteuid()}")

    @property
    def temporary(self) -> Path:
        """Return the temporary directory, which belongs to whoever holds the mutex."""
        return self.cache / "envkit-tmp"

    @property
    def keras(self) -> Path:
        return _own(self.path / ".keras", self.path / f".keras-{os.geteuid()}")

    def environment(self, name: str) -> Path:
        """Return the path of an environment's link."""
        # In one join, as `list` does this several times for each environment.
        return self.path / f"envkit/envs/{name}"

    def new_build(self, name: str) -> Path:
        """Return an unused path for a build of an environment."""
        return self.builds / f"{name}.{os.urandom(4).hex()}"

    def build_of(self, name: str) -> Path | None:
        """Return the build that a name links to, or None if it links to none. It may be gone."""
        target = Path(os.path.realpath(self.environment(name)))
        match = _BUILD.fullmatch(target.name)
        if not match or match[1] != name or str(target.parent) != os.path.realpath(self.builds):
            return None
        return self.builds / target.name

    def builds_of(self, name: str | None = None) -> list[Path]:
        """List this user's builds of one environment, or of all."""
        return [
            path
            for path in sorted(self.builds.glob(f"{name or '*'}.????????"))
            if _BUILD.fullmatch(path.name)
            and name in (None, path.stem)
            and not path.is_symlink()
            and path.is_dir()
            and (self.is_marked(path) or _looks_built_here(path))
            and is_mine(path)
        ]

    def unlinked_builds(self, name: str | None = None) -> list[Path]:
        """List those of `builds_of` that no environment links to."""
        linked = self._link_targets()
        return [each for each in self.builds_of(name) if os.path.realpath(each) not in linked]

    def is_linked(self, build: Path) -> bool:
        """Tell whether any environment links to a build."""
        return os.path.realpath(build) in self._link_targets()

    def _link_targets(self) -> set[str]:
        links = set(self.envs.glob("*")) - set(drafts_in(self.envs))
        return set(map(os.path.realpath, links))

    def leases(self, build: Path) -> Path:
        """Return the directory in which activation notes who uses a build."""
        return self.cache / "leases" / build.name

    def marker(self, build: Path, mark: Mark) -> Path:
        """Return the file that gives a build a mark."""
        return build.with_name(build.name + mark.value)

    def marked(self, mark: Mark) -> list[Path]:
        """List this user's builds that have a mark. They may be gone."""
        markers = self.builds.glob(f"*{mark.value}")
        return [m.with_suffix("") for m in markers if _BUILD.fullmatch(m.stem) and is_mine(m)]

    def is_marked(self, build: Path) -> bool:
        """Tell whether a build has any mark."""
        return any(self.marker(build, mark).exists() for mark in Mark)

    def unmark(self, build: Path) -> None:
        """Take all marks off a build."""
        for mark in Mark:
            self.marker(build, mark).unlink(missing_ok=True)

    def retired_at(self, build: Path) -> float | None:
        """Return when a build was replaced or removed, unless a purge has taken that mark."""
        try:
            return self.marker(build, Mark.RETIRED).stat().st_mtime
        except OSError:
            return None


def require_short(prefix: Prefix, name: str) -> None:
    """Raise if an environment's path would be too long for conda's packages."""
    longest = prefix.new_build(name) / PRIVATE / "conda"
    excess = len(os.fsencode(os.path.realpath(longest))) - MAX_PATH_BYTES
    if excess > 0:
        raise UsageError(
            f"The environment's path is {excess} characters too long for conda's packages.",
            "Choose a shorter --prefix or --name.",
        )


def _looks_built_here(directory: Path) -> bool:
    """Tell a build from the user's backup of one, whose scripts name the original."""
    named = set()
    for file in ("activate", "pyvenv.cfg", "bin/pip"):
        with contextlib.suppress(OSError):
            text = (directory / file).read_text(errors="replace")
            named |= {match[0] for match in re.finditer(f"(?<=/builds/){BUILD_NAME}", text)}
    return os.path.isdir(directory / PRIVATE) and (not named or directory.name in named)


def _own(usual: Path, personal: Path) -> Path:
    """Return the usual path, unless another user of group storage has taken it."""
    is_taken = os.path.lexists(personal) or (os.path.lexists(usual) and not is_mine(usual))
    return personal if is_taken else usual
