"""Write environment.yml and conda-lock.yml."""

import re
from typing import Any

import yaml

from envkit.builder.prefix_lock import locked_prefix
from envkit.exports.context import ExportContext
from envkit.locks.lock import PypiPackage, digest_of
from envkit.locks.urls import pypi_urls
from envkit.registries.conda import run_conda
from envkit.registries.credentials import strip_url_credentials
from envkit.registries.settings import CHANNEL
from envkit.registries.workspace import Workspace, failure
from envkit.sites.node import glibc_version
from envkit.system.probe import Event


def environment_text(context: ExportContext) -> str:
    """Format the environment as an environment.yml with exact versions."""
    dependencies: list[object] = list(_specs(context))
    if context.lock.pypi:
        pins = [package.pin for package in context.lock.pypi]
        dependencies.append({"pip": [*context.index_options, *pins]})
    document = {
        "name": context.record.name,
        "channels": [*_channels(context), "nodefaults"],
        "dependencies": dependencies,
    }
    return _heading(context) + _to_yaml(document)


def conda_lock_text(context: ExportContext) -> str:
    """Format the environment as a conda-lock.yml.

    That format has URLs and MD5 hashes, so the registries are asked for them.
    """
    record, lock = context.record, context.lock
    indexed = [package for package in lock.pypi if package.files]
    with locked_prefix(record.layout, context.progress) as workspace:
        solved = _solve(context, workspace)
        urls = pypi_urls(record.entry, record.python, indexed, workspace)
    platform = record.entry.platform
    listed = [
        *map(_locked_conda_package, solved),
        *(_locked_pip_package(each, urls) for each in lock.pypi),
    ]
    packages = [each | {"platform": platform} for each in listed]
    metadata = {
        "content_hash": {platform: digest_of(packages)},
        "channels": [{"url": each, "used_env_vars": []} for each in _channels(context)],
        "platforms": [platform],
        "sources": [],
    }
    return _heading(context) + _to_yaml({"version": 1, "metadata": metadata, "package": packages})


def _channels(context: ExportContext) -> list[str]:
    used = (each.channel or CHANNEL for each in context.lock.conda)
    return list(dict.fromkeys([*context.lock.conda_requested.channels, CHANNEL, *used]))


def _specs(context: ExportContext, template: str = "{}={}={}") -> list[str]:
    exact = [
        (f"{each.channel}::" if each.channel else "")
        + template.format(each.name, each.version, each.build)
        for each in context.conda_packages
    ]
    return [*(exact or [f"python={context.record.python}"]), "pip"]


def _heading(context: ExportContext) -> str:
    if not context.record.entry.is_gpu:
        return context.heading()
    directories = "$CONDA_PREFIX/lib/python3*/site-packages/nvidia/*/lib"
    return context.heading(
        f"For {context.record.entry.framework.title} to find CUDA, after activating:",
        f'export LD_LIBRARY_PATH=$(printf %s: "$CONDA_PREFIX/lib" {directories})$LD_LIBRARY_PATH',
    )


def _to_yaml(document: object) -> str:
    return yaml.safe_dump(document, sort_keys=False, width=1000)


def _solve(context: ExportContext, workspace: Workspace) -> list[Event]:
    solved: list[Event] = []
    specs = _specs(context, "{} =={} {}")
    entry = context.record.entry
    request = {
        "action": "solve",
        "platform": context.record.entry.platform,
        "specs": specs,
        "glibc": entry.glibc,
    }
    if any(each.role == "extra" for each in context.lock.conda):
        request |= {
            "glibc": glibc_version() or entry.glibc,
            "cuda": entry.stack.cuda if entry.stack else "",
        }
    outcome = run_conda(workspace, request, solved.append, channels=_channels(context))
    if outcome.status:
        hint = "Use the mirror that the environment was made from, or --format environment."
        raise failure("Cannot look up the conda packages.", outcome, hint)
    return sorted(solved, key=lambda package: package["name"])


def _locked_package(name: str, version: str, manager: str, **fields: object) -> dict[str, Any]:
    common = {"name": name, "version": version, "manager": manager, "platform": None}
    return common | {"dependencies": {}, **fields, "category": "main", "optional": False}


def _locked_conda_package(package: Event) -> dict[str, Any]:
    dependencies = (re.split(r"\s+", f"{each} ", maxsplit=1) for each in package["depends"])
    return _locked_package(
        package["name"],
        package["version"],
        "conda",
        dependencies={name: versions.strip() for name, versions in dependencies},
        url=strip_url_credentials(package["url"]),
        hash={"md5": package["md5"], "sha256": package["sha256"]},
    )


def _locked_pip_package(package: PypiPackage, urls: dict[str, str]) -> dict[str, Any]:
    if package.source:
        url = package.source.removeprefix("-e ").rpartition(" @ ")[2]
        source = {"type": "url", "url": url}
        return _locked_package(
            package.name, package.version, "pip", url=url, hash={}, source=source
        )
    file = next(each for each in package.files if each.name in urls)
    url = strip_url_credentials(urls[file.name])
    return _locked_package(
        package.name, package.version, "pip", url=url, hash={"sha256": file.sha256}
    )
