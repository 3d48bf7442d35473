"""Gather an environment's package files for a bundle."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import msgspec

from envkit.builder.prefix_lock import locked_prefix
from envkit.envs.image import extract
from envkit.envs.kinds import site_packages_of
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import (
    broken_packages,
    files_listed_in,
    installed_records,
    unlike_records,
)
from envkit.errors import EnvkitError
from envkit.exports.context import ExportContext
from envkit.exports.repack import repack
from envkit.locks.bundle import write_bundle
from envkit.locks.lock import PypiFile
from envkit.locks.urls import pypi_urls
from envkit.registries.conda import run_conda
from envkit.registries.credentials import with_credentials
from envkit.registries.settings import index_urls, uv_variables
from envkit.registries.workspace import Workspace, failure
from envkit.sites.storage import require_room


def require_no_editable(context: ExportContext) -> None:
    """Raise if the environment has a package that a bundle cannot hold."""
    if editable := [each.name for each in context.lock.pypi if each.pin.startswith("-e ")]:
        options = " ".join(f"--without {name}" for name in editable)
        raise EnvkitError(
            f"{editable[0]} is editable, so it has no files that a bundle could hold.",
            f"Leave it out with {options}, or make it a copy first: "
            f"envkit add {context.record.name} DIRECTORY",
        )


def export_bundle(context: ExportContext, out: BinaryIO) -> None:
    """Download the lock's files, and write them with the lock as one tar file."""
    record, lock = context.record, context.lock
    hint = "The files are gathered there first. Free some space."
    require_room(record.layout.cache, lock.download_bytes, len(lock.pypi), hint)
    with locked_prefix(record.layout, context.progress) as workspace:
        directory = workspace.temporary / "bundle"
        built = _repack_source_packages(context, directory / "built")
        indexed = [package for package in lock.pypi if package.files]
        urls = pypi_urls(record.entry, record.python, indexed, workspace)
        credential_urls = index_urls()
        from_index = {
            directory / "pypi" / file.name: with_credentials(urls[file.name], credential_urls)
            for package in indexed
            for file in package.files
            if file.name in urls
        }
        from_channel = {
            directory / "conda" / each.subdir / each.file: msgspec.to_builtins(each)
            for each in lock.conda
        }
        _download(context, "conda packages", "package_files", from_channel, workspace, None)
        _download(context, "Python packages", "files", from_index, workspace, uv_variables())
        write_bundle(out, lock, built, directory)


def _download(
    context: ExportContext,
    label: str,
    key: str,
    files: Mapping[Path, object],
    workspace: Workspace,
    network: Mapping[str, str] | None,
) -> None:
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    context.progress.say(f"Fetching {len(files)} files of {label}")
    request = {"action": "download", key: {str(path): source for path, source in files.items()}}
    channels = [each.channel for each in context.lock.conda]
    outcome = run_conda(workspace, request, lambda event: None, network, channels)
    if outcome.status:
        raise failure(f"Cannot fetch the {label}.", outcome, "Run the same command again.")


def _repack_source_packages(context: ExportContext, directory: Path) -> dict[str, PypiFile]:
    """Make wheels of the installed source packages, which may need a network to build."""
    record, root = context.record, context.record.path
    names = [package.name for package in context.lock.pypi if package.is_source]
    if names and record.packed:
        root = directory.parent.with_name("extracted")
        _extract_packages(record, names, root)
    site_packages = site_packages_of(record, root)
    if names:
        unlike = unlike_records(site_packages, thorough=False)
        broken = set(broken_packages(site_packages, names, unlike)) & set(names)
        if broken:
            hint = f"Restore it first: envkit repair {record.name}"
            raise EnvkitError(f"{min(broken)} has lost files in {record.name}.", hint)
    installed = installed_records(site_packages)
    return {name: repack(installed[name], root, directory) for name in names}


def _extract_packages(record: EnvRecord, names: list[str], root: Path) -> None:
    """Copy some packages' files out of an image."""
    site_packages = site_packages_of(record, root)
    start = site_packages.relative_to(root)
    extract(record, [str(start / "*.dist-info/RECORD")], root, literal=False)
    installed = installed_records(site_packages)
    files = (file for name in names for file in files_listed_in(installed[name]))
    extract(record, [os.path.normpath(start / file) for file in files], root, literal=True)
