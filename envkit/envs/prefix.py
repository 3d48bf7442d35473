"""Name the directories of a prefix, and the files of a build."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import UsageError
from envkit.system.files import is_mine

NAME = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}"
_BUILD = re.compile(rf"({NAME})\.[0-9a-f]{{8}}")
_DISPOSABLE = ".disposable"
# Conda packages leave 255 bytes for the prefix inside their binaries.
MAX_PATH_BYTES = 250
_RETIRED = ".retired"
PRIVATE = ".envkit"
"""The directory inside a build that holds envkit's own files."""
SHARED = f"{PRIVATE}/shared"
"""In a member's layer, the link to the shared environment."""
DASK_DIRECTORY = "etc/dask"
DASK_SETTINGS = f"{DASK_DIRECTORY}/envkit.yaml"
CONSTRAINTS = f"{PRIVATE}/constraints.txt"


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

    def mark_disposable(self, build: Path) -> None:
        """Allow a sweep to delete a build whenever no link points to it. Nothing else is swept."""
        disposable_marker(build).touch()

    def disposable_builds(self) -> list[Path]:
        """List the builds that a sweep may delete once no link points to them."""
        return self._marked(_DISPOSABLE)

    def retire(self, build: Path) -> None:
        """Keep a replaced build for running jobs, until `clean` or `remove`."""
        build.with_name(build.name + _RETIRED).touch()

    def retired_builds(self) -> list[Path]:
        """List the replaced builds that are kept for running jobs."""
        return self._marked(_RETIRED)

    def release_retired(self, name: str | None = None) -> None:
        """Let the next sweep delete the retired builds of one environment, or of all."""
        for build in self.retired_builds():
            if name in (None, build.stem):
                build.with_name(build.name + _RETIRED).replace(disposable_marker(build))

    def _marked(self, suffix: str) -> list[Path]:
        marks = self.builds.glob(f"*{suffix}")
        return [m.with_suffix("") for m in marks if _BUILD.fullmatch(m.stem) and is_mine(m)]

    def is_in_use(self, build: Path) -> bool:
        """Tell whether any environment links to a build."""
        return os.path.realpath(build) in map(os.path.realpath, self.envs.glob("*"))


def require_short(prefix: Prefix, name: str) -> None:
    """Raise if an environment's path would be too long for conda's packages."""
    longest = prefix.new_build(name) / PRIVATE / "conda"
    excess = len(os.fsencode(os.path.realpath(longest))) - MAX_PATH_BYTES
    if excess > 0:
        raise UsageError(
            f"The environment's path is {excess} characters too long for conda's packages.",
            "Choose a shorter --prefix or --name.",
        )


def disposable_marker(build: Path) -> Path:
    """Return the file that marks a build as disposable."""
    return build.with_name(build.name + _DISPOSABLE)


def _own(usual: Path, personal: Path) -> Path:
    """Return the usual path, unless another user of group storage has taken it."""
    is_taken = os.path.lexists(personal) or (os.path.lexists(usual) and not is_mine(usual))
    return personal if is_taken else usual
