"""What was installed into an environment with pip, past its lock."""

import json
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from envkit.envs.kinds import kind_of
from envkit.envs.record import EnvRecord
from envkit.locks.lock import Lock
from envkit.projects.project import WITH_PIP, Dependency


@dataclass(frozen=True)
class PipInstalled:
    name: str
    version: str
    is_requested: bool
    """Not just as another's dependency."""
    origin: str | None
    """Its direct_url.json, if it is not from an index."""

    @property
    def dependency(self) -> Dependency:
        place = WITH_PIP
        if not self.origin:
            pin = f"=={self.version}"
            return Dependency(self.name, pin, place=place, is_constraint=not self.is_requested)
        origin = json.loads(self.origin)
        url, vcs = origin["url"], origin.get("vcs_info")
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
        url += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        is_editable = origin.get("dir_info", {}).get("editable", False)
        return Dependency(self.name, url=url, is_editable=is_editable, place=place)


def pip_installed_packages(record: EnvRecord, lock: Lock) -> list[PipInstalled]:
    locked = {package.name: package for package in lock.pypi}
    found = []
    site_packages = kind_of(record).site_packages(record.path, record.python)
    for directory in sorted(site_packages.glob("*.dist-info")):
        stem, _, version = directory.stem.rpartition("-")
        name, about = canonicalize_name(stem), PathDistribution(directory)
        known = locked.get(name)
        is_locked = known and (
            known.source or canonicalize_version(known.version) == canonicalize_version(version)
        )
        if not is_locked and (about.read_text("INSTALLER") or "").strip() != "conda":
            is_requested = about.read_text("REQUESTED") is not None
            found.append(
                PipInstalled(name, version, is_requested, about.read_text("direct_url.json"))
            )
    # What `pip install -e` leaves on an old Python.
    for link in sorted(site_packages.glob("*.egg-link")):
        url = Path(link.read_text(errors="replace").split("\n")[0]).absolute().as_uri()
        origin = json.dumps({"url": url, "dir_info": {"editable": True}})
        if (name := canonicalize_name(link.stem)) not in locked:
            found.append(PipInstalled(name, "editable", True, origin))
    return found
