"""Run rattler in a process of its own: it sometimes crashes when the interpreter shuts down."""

import asyncio
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import rattler
from rattler.package_streaming import download_to_path

from envkit.system.probe import MARKER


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
    return rattler.Client.from_config(rattler.Config.from_toml('tls-root-certs = "system"'))


async def solve(request: dict[str, Any], channel: rattler.Channel) -> None:
    """Solve the request's specs for Linux with its glibc, and report each package."""
    virtual_packages = {"__glibc": request["glibc"], "__linux": "3.10", "__unix": "0"}
    records = await rattler.solve(
        [channel],
        request["specs"],
        gateway=rattler.Gateway(Path(request["cache"]) / "repodata", client=client()),
        platforms=["linux-64", "noarch"],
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
        )


async def download(request: dict[str, Any], channel: rattler.Channel) -> None:
    """Download each of the request's files to its path. A URL may be relative to the channel."""
    shared_client, slots = client(), asyncio.Semaphore(4)

    async def fetch(url: str, path: str) -> None:
        if "://" not in url:
            url = f"{channel.base_url.rstrip('/')}/{url}"
        async with slots:
            if url.startswith("file://"):
                shutil.copyfile(url2pathname(urlsplit(url).path), path)
            else:
                await download_to_path(shared_client, url, Path(path))

    await asyncio.gather(*(fetch(url, path) for path, url in request["files"].items()))


async def install(request: dict[str, Any], channel: rattler.Channel) -> None:
    """Install exactly the request's packages into its prefix."""
    base_url = channel.base_url.rstrip("/")
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                name=package["name"],
                version=package["version"],
                build=rattler.BuildString(package["build"]),
                build_number=package["build_number"],
                subdir=package["subdir"],
                noarch="generic" if package["subdir"] == "noarch" else None,
                depends=package["depends"],
                sha256=bytes.fromhex(package["sha256"]),
                size=package["size"],
            ),
            file_name=package["file"],
            url=f"{base_url}/{package['subdir']}/{package['file']}",
            channel=f"{base_url}/",
        )
        for package in request["packages"]
    ]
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
        asyncio.run(action(request, rattler.Channel(os.environ["ENVKIT_CHANNEL"])))
    except Exception as error:
        print(error, flush=True)
        status = 1
    os._exit(status)


if __name__ == "__main__":
    main()
