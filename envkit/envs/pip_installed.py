"""Find what pip has installed into an environment, past its lock."""

import json
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.direct_url import DirectUrl, DirectUrlValidationError, DirInfo
from packaging.utils import canonicalize_name, canonicalize_version

from envkit.envs.kinds import kind_of
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock, PypiPackage
from envkit.projects.origin import InstalledWithPip
from envkit.projects.project import Dependency


@dataclass(frozen=True)
class PipInstalled:
    """Describes one package that pip installed."""

    name: str
    version: str
    is_requested: bool
    """Whether the user named it, as opposed to another package needing it."""
    direct_url_json: str | None
    """Where it came from, if not from an index. Parsed on use, so that listing never fails."""

    @property
    def dependency(self) -> Dependency:
        """Return the dependency that installs the same package again."""
        origin = InstalledWithPip()
        if not self.direct_url_json:
            pin = f"=={self.version}"
            return Dependency(self.name, pin, origin=origin, is_constraint=not self.is_requested)
        try:
            direct = DirectUrl.from_dict(json.loads(self.direct_url_json))
        except (ValueError, DirectUrlValidationError) as error:
            raise EnvkitError(
                f"pip's record of where {self.name} came from is damaged.",
                f"Install it again, or: pip uninstall {self.name}",
            ) from error
        url = direct.url
        if direct.vcs_info:
            url = f"{direct.vcs_info.vcs}+{url}@{direct.vcs_info.commit_id}"
        if direct.subdirectory:
            url += f"#subdirectory={direct.subdirectory}"
        is_editable = bool(direct.dir_info and direct.dir_info.editable)
        return Dependency(self.name, url=url, is_editable=is_editable, origin=origin)


def pip_installed_packages(record: EnvRecord, lock: Lock) -> list[PipInstalled]:
    """List an environment's Python packages that are neither in its lock nor conda's."""
    locked = {package.name: package for package in lock.pypi}
    found = []
    site_packages = kind_of(record).site_packages(record.path, record.python)
    for directory in sorted(site_packages.glob("*.dist-info")):
        stem, _, version = directory.stem.rpartition("-")
        name, distribution = canonicalize_name(stem), PathDistribution(directory)
        if _is_as_locked(version, locked.get(name)):
            continue
        if (distribution.read_text("INSTALLER") or "").strip() != "conda":
            is_requested = distribution.read_text("REQUESTED") is not None
            direct_url = distribution.read_text("direct_url.json")
            found.append(PipInstalled(name, version, is_requested, direct_url))
    # What `pip install -e` leaves on an old Python.
    for link in sorted(site_packages.glob("*.egg-link")):
        if (name := canonicalize_name(link.stem)) not in locked:
            url = Path(link.read_text(errors="replace").split("\n")[0]).absolute().as_uri()
            direct_url = json.dumps(DirectUrl(url=url, dir_info=DirInfo(editable=True)).to_dict())
            found.append(PipInstalled(name, "editable", True, direct_url))
    return found


def _is_as_locked(version: str, locked: PypiPackage | None) -> bool:
    if locked is None:
        return False
    is_same_version = canonicalize_version(locked.version) == canonicalize_version(version)
    return is_same_version or locked.source is not None
