"""Compare a build's files with what was recorded of them. What pip did on purpose is no damage."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from envkit.envs.build import Build, current_build
from envkit.envs.manifest import MANIFEST, read_manifest
from envkit.envs.pip_changes import PipChanges, find_pip_changes
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import locked_dist_infos, package_of


@dataclass
class Damage:
    """Lists the files of a build that are not as they were made."""

    missing: list[str] = field(default_factory=list)
    altered: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Where an earlier envkit's build differs from a sound one."""

    def __bool__(self) -> bool:
        return bool(self.missing or self.altered or self.outdated)

    def __str__(self) -> str:
        groups = {"missing": self.missing, "altered": self.altered, "outdated": self.outdated}
        parts = []
        for state, files in groups.items():
            if files:
                noun = "file" if len(files) == 1 else "files"
                parts.append(f"{len(files):,} {noun} {state}")
        return " and ".join(parts)

    def add(self, build: Path, file: str) -> None:
        """Note a file that is not as recorded: as altered if it is there, else as missing."""
        if os.path.lexists(build / file):
            self.altered.append(file)
        else:
            self.missing.append(file)


def missing_importable_files(build: Build) -> list[str]:
    """List the files that envkit installed, that are gone, and that an import may need."""
    missing = _damage_to_locked_files(build, find_pip_changes(build), is_hashed=None).missing
    installed = locked_dist_infos(build.site_packages, build.lock)
    # Some packages read their METADATA as they are imported, but none reads the rest.
    return [
        file
        for file in missing
        if _package_described(f"{file}/") not in installed or file.endswith("/METADATA")
    ]


def quick_damage(record: EnvRecord) -> Damage:
    """Find damage without hashing the files that have not been written to."""
    return find_damage(current_build(record), thorough=False)


def find_damage(build: Build, *, thorough: bool) -> Damage:
    """Compare a build's files with their recorded sizes and hashes, and look for pip's too.

    Unless `thorough`, only files that were written to after the build ended are hashed.
    """
    changes = find_pip_changes(build)
    damage = _damage_to_locked_files(build, changes, _always if thorough else build.may_be_edited)
    for package in changes.installed:
        damage.missing += [os.path.relpath(file, build.path) for file in package.missing_files]
    for package in changes.lost:
        damage.missing.append(os.path.relpath(package.metadata / "RECORD", build.path))
    for package in changes.harmful:
        damage.altered.append(os.path.relpath(package.metadata, build.path))
    if MANIFEST in build.record.sentinel_files and not read_manifest(build.path):
        damage.add(build.path, MANIFEST)
    damage.missing += build.record.missing_in(build.path)
    return Damage(sorted(set(damage.missing)), sorted(set(damage.altered)))


def _always(status: os.stat_result) -> bool:
    return True


def _damage_to_locked_files(
    build: Build, changes: PipChanges, is_hashed: Callable[[os.stat_result], bool] | None
) -> Damage:
    """Check each file that envkit installed. Without `is_hashed`, only see that it is there."""
    claims, damage, overridden = build.claims, Damage(), changes.overridden
    for package, listing in claims.lost_lists.items():
        if package not in overridden:
            damage.missing.append(listing)
    for file, owners in claims.files.items():
        if overridden and (_package_described(file) or owners[0].package) in overridden:
            continue
        try:
            status = os.stat(f"{build.path}/{file}")
        except (FileNotFoundError, NotADirectoryError):
            damage.missing.append(file)
            continue
        if is_hashed and not claims.holds(build.path, file, is_hashed=is_hashed(status)):
            damage.altered.append(file)
    for file, target in claims.links.items():
        if not os.path.islink(build.path / file) or os.readlink(build.path / file) != target:
            damage.add(build.path, file)
    return damage


def _package_described(file: str) -> str | None:
    """Name the package in whose .dist-info directory a file is."""
    directory, found, _ = file.partition(".dist-info/")
    return package_of(Path(f"{directory}.dist-info")) if found else None
