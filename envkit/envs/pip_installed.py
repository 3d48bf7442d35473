"""Find what pip has installed into an environment, past its lock."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.direct_url import DirectUrl, DirectUrlValidationError, DirInfo
from packaging.utils import canonicalize_name

from envkit.envs.kinds import site_packages_of
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import locked_dist_infos, matches, rows_of
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock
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
    metadata: Path
    """Its .dist-info directory, or the .egg-link file that an old `pip install -e` leaves."""

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def has_file_list(self) -> bool:
        return self.metadata.is_file() or (self.metadata / "RECORD").is_file()

    @property
    def files(self) -> list[Path]:
        """List the files that it installed, but for bytecode."""
        return list(self._recorded_files)

    @property
    def missing_files(self) -> list[Path]:
        return [file for file in self.files if not os.path.lexists(file)]

    @property
    def edited_files(self) -> list[Path]:
        """List the files that have changed since it was installed."""
        return [
            file
            for file, (digest, size) in self._recorded_files.items()
            if digest and file.exists() and not matches(str(file), size, digest)
        ]

    @cached_property
    def _recorded_files(self) -> dict[Path, tuple[str, str]]:
        if self.metadata.is_file():
            return {self.metadata: ("", "")}
        if not self.has_file_list:
            return {}
        site_packages, files = self.metadata.parent, {}
        # The build is either site-packages itself, or has it as lib/pythonX.Y/site-packages.
        root = site_packages if (site_packages / PRIVATE).exists() else site_packages.parents[2]
        for file, digest, size in rows_of(self.metadata / "RECORD"):
            path = Path(os.path.normpath(site_packages / file))
            if path.is_relative_to(root) and not file.endswith(".pyc"):
                files[path] = digest, size
        return files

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
    return pip_installed_in(site_packages_of(record, record.path), lock)


def pip_installed_in(site_packages: Path, lock: Lock) -> list[PipInstalled]:
    """List the packages in a directory that are neither as in a lock nor conda's."""
    locked = {package.name for package in lock.pypi}
    as_locked = set(locked_dist_infos(site_packages, lock).values())
    from_conda = {canonicalize_name(package.name) for package in lock.conda} - locked
    found = []
    for directory in sorted(site_packages.glob("*.dist-info")):
        stem, _, version = directory.stem.rpartition("-")
        name, distribution = canonicalize_name(stem), PathDistribution(directory)
        installer = (distribution.read_text("INSTALLER") or "").strip()
        # A purge may have taken the file that names the installer.
        is_condas = installer == "conda" or (not installer and name in from_conda)
        if directory not in as_locked and not is_condas:
            is_requested = distribution.read_text("REQUESTED") is not None
            direct_url = distribution.read_text("direct_url.json")
            found.append(PipInstalled(name, version, is_requested, direct_url, directory))
    # What `pip install -e` leaves on an old Python.
    for link in sorted(site_packages.glob("*.egg-link")):
        if (name := canonicalize_name(link.stem)) not in locked:
            url = Path(link.read_text(errors="replace").split("\n")[0]).absolute().as_uri()
            direct_url = json.dumps(DirectUrl(url=url, dir_info=DirInfo(editable=True)).to_dict())
            found.append(PipInstalled(name, "editable", True, direct_url, link))
    return found
