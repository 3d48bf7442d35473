"""environment.yml and conda-lock.yml."""

import re
from typing import Any

import yaml

from envkit.builder.prefix_lock import locked_prefix
from envkit.exports.subject import Subject
from envkit.locks.lock import PypiPackage, digest_of
from envkit.locks.urls import pypi_urls
from envkit.registries.conda import run_conda
from envkit.registries.credentials import strip_url_credentials
from envkit.registries.settings import CHANNEL
from envkit.registries.workspace import Workspace, failure
from envkit.system.probe import Event

PLATFORM = "linux-64"


def environment_text(subject: Subject) -> str:
    pins = [package.pin for package in subject.lock.pypi]
    document = {
        "name": subject.record.name,
        "channels": [CHANNEL, "nodefaults"],
        "dependencies": [*_specs(subject), *([{"pip": pins}] if pins else [])],
    }
    return _heading(subject) + _dumped(document)


def conda_lock_text(subject: Subject) -> str:
    """It has addresses and MD5 sums, which only the registries know."""
    record, lock = subject.record, subject.lock
    indexed = [package for package in lock.pypi if package.files]
    with locked_prefix(record.layout, subject.progress) as workspace:
        solved = _solved(subject, workspace)
        addresses = pypi_urls(record.entry, record.python, indexed, workspace)
    packages = [*map(_conda_entry, solved), *(_pip_entry(each, addresses) for each in lock.pypi)]
    metadata = {
        "content_hash": {PLATFORM: digest_of(packages)},
        "channels": [{"url": CHANNEL, "used_env_vars": []}],
        "platforms": [PLATFORM],
        "sources": [],
    }
    return _heading(subject) + _dumped({"version": 1, "metadata": metadata, "package": packages})


def _specs(subject: Subject, form: str = "{}={}={}") -> list[str]:
    exact = [form.format(each.name, each.version, each.build) for each in subject.conda]
    return [*(exact or [f"python={subject.record.python}"]), "pip"]


def _heading(subject: Subject) -> str:
    if not subject.record.entry.is_gpu:
        return subject.heading()
    directories = "$CONDA_PREFIX/lib/python3*/site-packages/nvidia/*/lib"
    return subject.heading(
        f"For {subject.record.entry.framework.title} to find CUDA, after activating:",
        f'export LD_LIBRARY_PATH=$(printf %s: "$CONDA_PREFIX/lib" {directories})$LD_LIBRARY_PATH',
    )


def _dumped(document: object) -> str:
    return yaml.safe_dump(document, sort_keys=False, width=1000)


def _solved(subject: Subject, workspace: Workspace) -> list[Event]:
    solved: list[Event] = []
    specs = _specs(subject, "{} =={} {}")
    request = {"action": "solve", "specs": specs, "glibc": subject.record.entry.glibc}
    outcome = run_conda(workspace, request, solved.append)
    if outcome.status:
        hint = "Use the mirror that the environment was made from, or --format environment."
        raise failure("Cannot look up the conda packages.", outcome, hint)
    return sorted(solved, key=lambda package: package["name"])


def _entry(name: str, version: str, manager: str, **more: object) -> dict[str, Any]:
    usual = {"name": name, "version": version, "manager": manager, "platform": PLATFORM}
    return usual | {"dependencies": {}, **more, "category": "main", "optional": False}


def _conda_entry(package: Event) -> dict[str, Any]:
    needs = (re.split(r"\s+", f"{each} ", maxsplit=1) for each in package["depends"])
    return _entry(
        package["name"],
        package["version"],
        "conda",
        dependencies={name: versions.strip() for name, versions in needs},
        url=strip_url_credentials(package["url"]),
        hash={"md5": package["md5"], "sha256": package["sha256"]},
    )


def _pip_entry(package: PypiPackage, addresses: dict[str, str]) -> dict[str, Any]:
    if package.source:
        address = package.source.removeprefix("-e ").rpartition(" @ ")[2]
        source = {"type": "url", "url": address}
        return _entry(package.name, package.version, "pip", url=address, hash={}, source=source)
    file = next(each for each in package.files if each.name in addresses)
    address = strip_url_credentials(addresses[file.name])
    return _entry(package.name, package.version, "pip", url=address, hash={"sha256": file.sha256})
