"""Run rattler in a process of its own: it sometimes crashes when the interpreter shuts down."""

import asyncio
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from urllib.request import url2pathname

import rattler
from rattler.package_streaming import download_to_path

from envkit.registries.condarc import CHANNEL, NO_VERIFY
from envkit.registries.credentials import strip_url_credentials
from envkit.system.probe import MARKER

Channels = dict[str, rattler.Channel]
"""By name, in order of priority."""


def report(**event: object) -> None:
    """Print an event for the parent process."""
    sys.stdout.write(f"{MARKER}{json.dumps(event)}\n")
    sys.stdout.flush()


class Reporter(rattler.InstallerReporter):
    """Reports bytes for each package. rattler hands back the numbers that these methods return."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.last_report = 0.0
        self.last_byte_at: dict[int, float] = {}
        """When each download last got a byte."""

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self.names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        self.last_byte_at[cache_entry] = time.monotonic()
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.last_byte_at[download_idx] = time.monotonic()
        if progress == total:
            # What is left is unpacking, which may be slow.
            del self.last_byte_at[download_idx]
        if time.monotonic() - self.last_report > 0.1:
            self.last_report = time.monotonic()
            report(event="fetching", name=self.names[download_idx], done=progress)

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.last_byte_at.pop(cache_entry, None)
        report(event="fetched", name=self.names[cache_entry])

    def exit_if_stalled(self, http_timeout: float) -> None:
        """End the process once no download has moved for `http_timeout` seconds.

        rattler would wait for ever. Downloads take turns, so one that moves is enough.
        """
        while True:
            time.sleep(http_timeout / 4)
            last_byte_at = dict(self.last_byte_at)
            if last_byte_at and time.monotonic() - max(last_byte_at.values()) > http_timeout:
                print(f"The download of {self.names[min(last_byte_at)]} stalled.", flush=True)
                os._exit(1)


def client() -> rattler.Client:
    """Make an HTTP client that trusts the system's certificates."""
    settings = 'tls-root-certs = "system"'
    if os.environ.get(NO_VERIFY):
        settings += "\ntls-no-verify = true"
    return rattler.Client.from_config(rattler.Config.from_toml(settings))


def located(spec: str, channels: Channels) -> str:
    """Replace the name in `CHANNEL::PACKAGE` by that channel's URL."""
    name, separator, rest = spec.rpartition("::")
    return f"{channels[name].base_url.rstrip('/')}::{rest}" if separator else spec


def channel_name(record: rattler.RepoDataRecord, channels: Channels) -> str | None:
    """Name the channel that a record is from, or return None for conda-forge."""
    url = strip_url_credentials(record.channel or "").rstrip("/")
    for name, channel in channels.items():
        if name != CHANNEL and strip_url_credentials(channel.base_url).rstrip("/") == url:
            return name
    return None


def record_of(package: dict[str, Any], channels: Channels) -> rattler.RepoDataRecord:
    """Convert a lock's package to rattler's record."""
    base_url = channels[package.get("channel", CHANNEL)].base_url.rstrip("/")
    noarch: Literal["python", "generic"] | None = None
    if package.get("is_noarch_python"):
        noarch = "python"
    elif package["subdir"] == "noarch":
        noarch = "generic"
    return rattler.RepoDataRecord(
        rattler.PackageRecord(
            name=package["name"],
            version=package["version"],
            build=rattler.BuildString(package["build"]),
            build_number=package["build_number"],
            subdir=package["subdir"],
            noarch=noarch,
            depends=package["depends"],
            sha256=bytes.fromhex(package["sha256"]),
            size=package["size"],
        ),
        file_name=package["file"],
        url=f"{base_url}/{package['subdir']}/{package['file']}",
        channel=f"{base_url}/",
    )


async def solve(request: dict[str, Any], channels: Channels) -> None:
    """Solve the request's specs for Linux with its glibc, and report each package."""
    virtual_packages = {"__glibc": request["glibc"], "__linux": "3.10", "__unix": "0"}
    if request.get("cuda"):
        virtual_packages["__cuda"] = request["cuda"]
    records = await rattler.solve(
        list(channels.values()),
        # As text they would be parsed strictly, which refuses `name=1.0=build`.
        [rattler.MatchSpec(located(spec, channels)) for spec in request["specs"]],
        constraints=list(map(rattler.MatchSpec, request.get("constraints", ()))),
        locked_packages=[record_of(each, channels) for each in request.get("packages", ())],
        gateway=rattler.Gateway(Path(request["cache"]) / "repodata", client=client()),
        platforms=[request.get("platform", "linux-64"), "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in virtual_packages.items()
        ],
    )
    for record in records:
        report(
            event="package",
            name=record.name.normalized,
            version=str(record.version),
            build=str(record.build),
            build_number=record.build_number,
            subdir=record.subdir,
            file=record.file_name,
            sha256=record.sha256.hex() if record.sha256 else "",
            size=record.size,
            depends=record.depends,
            md5=record.md5.hex() if record.md5 else "",
            url=record.url,
            channel=channel_name(record, channels),
            is_noarch_python=record.noarch.python,
        )


async def download(request: dict[str, Any], channels: Channels) -> None:
    """Download each of the request's files to its path, and each of its packages."""
    shared_client, slots = client(), asyncio.Semaphore(4)

    async def fetch(url: str, path: str) -> None:
        async with slots:
            if url.startswith("file://"):
                shutil.copyfile(url2pathname(urlsplit(url).path), path)
            else:
                await download_to_path(shared_client, url, Path(path))

    files = request.get("files", {}) | {
        path: record_of(package, channels).url
        for path, package in request.get("package_files", {}).items()
    }
    await asyncio.gather(*(fetch(url, path) for path, url in files.items()))


async def install(request: dict[str, Any], channels: Channels) -> None:
    """Install exactly the request's packages into its prefix."""
    records = [record_of(package, channels) for package in request["packages"]]
    # Unchecked, a cache that a purge has left holes in would fail every later install.
    check = rattler.ValidationMode.full if request["thorough"] else rattler.ValidationMode.fast
    reporter = Reporter()  # type: ignore[abstract]  # The other hooks may do nothing.
    threading.Thread(
        target=reporter.exit_if_stalled, args=[request["http_timeout"]], daemon=True
    ).start()
    await rattler.install(
        records,
        request["prefix"],
        client=client(),
        config=rattler.Config.from_toml(f"concurrency.downloads = {request['downloads']}"),
        reporter=reporter,
        execute_link_scripts=False,
        package_cache=rattler.PackageCache.new_layered(
            [Path(request["cache"]) / "packages"], validation_mode=check()
        ),
    )


def main() -> None:
    """Carry out the request in the file that the first argument names."""
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    action = {"solve": solve, "install": install, "download": download}[request["action"]]
    status = 0
    try:
        urls = json.loads(os.environ["ENVKIT_CHANNELS"])
        asyncio.run(action(request, {name: rattler.Channel(url) for name, url in urls.items()}))
    except Exception as error:
        print(error, flush=True)
        status = 1
    os._exit(status)


if __name__ == "__main__":
    main()
