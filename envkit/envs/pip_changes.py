"""Find what pip or uv installed, upgraded or removed in a build, past its lock."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkit.envs.build import Build
from envkit.envs.pip_installed import PipInstalled, pip_installed_in
from envkit.envs.prefix import CONSTRAINTS
from envkit.envs.wheel_records import locked_dist_infos, package_of


@dataclass(frozen=True)
class PipChanges:
    """Lists how a build's packages differ from its lock, by the user's own doing."""

    installed: list[PipInstalled] = field(default_factory=list)
    """The packages that the lock lacks, or has in another version."""
    removed: list[str] = field(default_factory=list)
    harmful: list[PipInstalled] = field(default_factory=list)
    """The packages that go against the framework's constraints. They count as damage."""
    lost: list[PipInstalled] = field(default_factory=list)
    """The packages of which not even the list of files is left."""

    @property
    def overridden(self) -> set[str]:
        """Name the packages for which the lock does not hold."""
        return {*(each.name for each in self.installed), *self.removed}


def find_pip_changes(build: Build) -> PipChanges:
    """Compare the packages in a build with its lock."""
    changes = PipChanges()
    if build.record.packed:
        return changes
    found = pip_installed_in(build.site_packages, build.lock)
    for package in found:
        if not package.has_file_list:
            changes.lost.append(package)
        elif violates_constraints(package, build):
            changes.harmful.append(package)
        else:
            changes.installed.append(package)
    present = {*locked_dist_infos(build.site_packages, build.lock), *(p.name for p in found)}
    absent = [each.name for each in build.lock.pypi if each.name not in present]
    if absent and not _has_lost_metadata(build):
        needed = dependencies_of(build, ())
        changes.removed.extend(name for name in absent if name not in needed)
    return changes


def _has_lost_metadata(build: Build) -> bool:
    """Tell whether a purge may be why packages are absent, and not `pip uninstall`.

    A purge can take a whole package that is never imported. It then also takes the files that
    nothing ever reads from the other packages' metadata.
    """
    directories = locked_dist_infos(build.site_packages, build.lock).values()
    files = [each / name for each in directories for name in ("RECORD", "WHEEL")]
    files.append(build.path / "activate.csh")
    return not all(map(os.path.exists, files))


def dependencies_of(build: Build, packages: Iterable[str]) -> set[str]:
    """Name the framework, some more packages, and all that they depend on, directly or not."""
    installed = {package_of(each): each for each in build.site_packages.glob("*.dist-info")}
    entry = build.record.entry
    pending = [entry.package, *packages, *(entry.stack.wheels if entry.stack else ())]
    needed = set()
    while pending:
        requirement = _parse(pending.pop())
        if requirement is None or "extra" in str(requirement.marker):
            continue
        name = canonicalize_name(requirement.name)
        if name not in needed and name in installed:
            pending += PathDistribution(installed[name]).requires or ()
        needed.add(name)
    return set(needed)


def violates_constraints(package: PipInstalled, build: Build) -> bool:
    """Tell whether a package has a version that a build's framework cannot work with."""
    try:
        lines = (build.path / CONSTRAINTS).read_text(errors="replace").splitlines()
    except OSError:
        return False
    return any(
        canonicalize_name(constraint.name) == package.name
        and not constraint.specifier.contains(package.version, prereleases=True)
        for constraint in filter(None, map(_parse, lines))
    )


def _parse(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None
