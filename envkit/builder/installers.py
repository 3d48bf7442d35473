"""Install the two halves of a lock, checking each file's SHA-256."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from envkit.compat.entry import Entry
from envkit.compat.platforms import host_platform
from envkit.envs.wheel_records import broken_packages, renew_hashes, unlike_records
from envkit.locks.build_failures import (
    build_failure,
    is_compiler_error,
    raise_if_build_needs_framework,
)
from envkit.locks.lock import CondaPackage, Lock, PypiPackage, by_index
from envkit.locks.pylock import platform_option
from envkit.progress import Progress
from envkit.registries.conda import run_conda
from envkit.registries.credentials import strip_url_credentials
from envkit.registries.settings import site_mirrors
from envkit.registries.uv import cached_wheels, list_file, run_uv
from envkit.registries.workspace import Workspace, failure, known_advice
from envkit.system.files import remove_tree, write_new
from envkit.system.probe import Event
from envkit.system.process import Outcome

RERUN = "Run the same command again; finished downloads are kept."


@dataclass(frozen=True)
class Installer:
    """Installs locked packages through rattler and uv, and reports their progress."""

    workspace: Workspace
    progress: Progress
    verify_cache: bool
    """Whether to hash what comes from the cache. An edit to a hard-linked file reaches it too."""
    entry: Entry | None = None
    """The framework, to tell when a source package asks for it."""

    def conda(
        self,
        label: str,
        packages: Sequence[CondaPackage],
        prefix: Path,
        installed: Sequence[CondaPackage] = (),
    ) -> None:
        """Install conda packages into a prefix that has the `installed` ones already."""
        for directory in (cached_directory(each, self.workspace) for each in packages):
            # Without its list of hashes, rattler would take whatever is there for the package.
            if not (directory / "info/paths.json").exists():
                remove_tree(directory)
        new = [each for each in packages if not cached_directory(each, self.workspace).exists()]
        sizes = {package.name: package.size for package in new}
        total = sum(sizes.values())
        done: dict[str, int] = {}

        def on_event(event: Event) -> None:
            if event["name"] in sizes:
                done[event["name"]] = event.get("done", sizes[event["name"]])
                self.progress.transfer(label, min(sum(done.values()), total - 1), total)

        request = {
            "action": "install",
            # rattler removes what it is not asked for.
            "packages": msgspec.to_builtins([*installed, *packages]),
            "prefix": str(prefix),
            "thorough": self.verify_cache,
        }
        self.progress.transfer(label, 0, total)
        channels = [each.channel for each in (*installed, *packages)]
        local = self._with_site_files([[f"conda/{each.subdir}/{each.file}"] for each in new])
        outcome = run_conda(local or self.workspace, request, on_event, channels=channels)
        if outcome.status and local:
            outcome = run_conda(self.workspace, request, on_event, channels=channels)
        if outcome.status:
            raise failure(f"Cannot install {label}.", outcome, RERUN)
        # rattler notes where each came from, with the mirror's password.
        for metadata in prefix.glob("conda-meta/*.json"):
            text = metadata.read_text(encoding="utf-8")
            urls = r'("(?:url|channel)": *)("[^"]*")'
            if (public := re.sub(urls, lambda m: m[1] + strip_url_credentials(m[2]), text)) != text:
                write_new(metadata, public)
        self.progress.transfer(label, total, total)

    def wheels(
        self,
        lock: Lock,
        packages: Sequence[PypiPackage],
        options: Sequence[str],
        site_packages: Path,
    ) -> None:
        """Install some of a lock's packages, fetching again any whose cached copy is damaged."""
        lock = msgspec.structs.replace(lock, pypi=tuple(packages))
        names = [package.name for package in packages]
        if not names:
            return
        label = f"{len(names)} Python packages" if len(names) > 1 else names[0]
        cached = cached_wheels(self.workspace, names)
        # An index need not give sizes, and a total of 0 says that nothing is fetched.
        sizes = {p.name: p.size or 1 for p in lock.pypi if (p.name, p.version) not in cached}
        if 0 < len(sizes) < len(names):
            label += f", {len(sizes)} of them new"
        self._take_site_wheels(lock, [each for each in packages if each.name in sizes], options)
        fresh: set[str] = set()
        suspects: list[str] = []
        while True:
            again = [f"--reinstall-package={name}" for name in suspects]
            outcome = self._run_uv(label, sizes, lock, [*options, *again])
            if outcome.status:
                if self.entry and not self.workspace.build_variables:
                    raise_if_build_needs_framework(outcome, self.entry)
                suspects = _suspect_packages(outcome, lock)
            else:
                unlike = unlike_records(site_packages, thorough=self.verify_cache)
                suspects = broken_packages(site_packages, names, unlike)
            # A wheel that has just passed its SHA-256 is right, whatever its RECORD says.
            suspects = [name for name in suspects if name not in fresh]
            if not suspects:
                break
            shown = ", ".join(suspects) if len(suspects) < 6 else f"{len(suspects)} packages"
            self.progress.say(f"Fetching {shown} afresh: the cached copy may be damaged.")
            run_uv(self.workspace, ["cache", "clean", "--force", *suspects])
            fresh.update(suspects)
        has_tools = lock.compiles_for is not None
        if outcome.status and (error := build_failure(outcome, has_build_tools=has_tools)):
            raise error
        if outcome.status:
            raise failure("Cannot install the Python packages.", outcome, RERUN)
        # Or the doctor would call them altered, and no repair would help.
        own = (file for file, owners in unlike.items() if set(owners) <= set(names))
        renew_hashes(site_packages, filter(Path.is_file, own))
        _strip_tokens(site_packages)
        total = sum(sizes.values())
        self.progress.transfer(label, total, total)

    def _with_site_files(self, needed: Sequence[Sequence[str]]) -> Workspace | None:
        """Return a workspace that reads the site's files, if those have one of each list."""
        directory = site_mirrors().files
        if not directory or not needed or self.workspace.offline:
            return None
        if all(any(os.path.isfile(Path(directory, name)) for name in each) for each in needed):
            return replace(self.workspace, offline=Path(directory).absolute())
        return None

    def _take_site_wheels(
        self, lock: Lock, packages: Sequence[PypiPackage], options: Sequence[str]
    ) -> None:
        """Install the wheels that the site keeps. Whatever fails here is downloaded afterwards."""
        files = {each: [f"pypi/{file.name}" for file in each.files] for each in packages}
        kept = [
            each for each in packages if not each.is_source and self._with_site_files([files[each]])
        ]
        if local := self._with_site_files([files[each] for each in kept]):
            own = msgspec.structs.replace(lock, pypi=tuple(kept))
            replace(self, workspace=local)._run_uv(f"{len(kept)} of the site's", {}, own, options)

    def unlocked(self, requirement: str, options: Sequence[str]) -> bool:
        """Install one package that no lock has, as pip once did. Return whether that worked."""
        if self.workspace.offline:
            return False
        listing = list_file(self.workspace, "unlocked.txt", [requirement])
        install = ["pip", "install", "--link-mode=copy", "--no-deps", "--refresh", *options]
        return not run_uv(self.workspace, [*install, "-r", listing]).status

    def _source_options(self) -> list[str]:
        """Return uv's options for another platform's wheels, and for those in a directory."""
        workspace, options = self.workspace, []
        if self.entry and self.entry.platform != host_platform():
            options += platform_option(self.entry, workspace)
        if workspace.offline:
            directories = filter(Path.exists, (workspace.offline / n for n in ("pypi", "built")))
            options += ["--no-index", *(f"--find-links={each.as_uri()}" for each in directories)]
        return options

    def _run_uv(
        self, label: str, sizes: Mapping[str, int], lock: Lock, options: Sequence[str]
    ) -> Outcome:
        total = sum(sizes.values())
        done = 0

        def take_line(line: str) -> bool:
            nonlocal done
            # uv tells of a download only when it starts and when it ends.
            match = re.fullmatch(r"\s*Download(ing|ed) (\S+).*\n", line)
            if match and total:
                if match[1] == "ed":
                    done += sizes.get(match[2], 0)
                self.progress.transfer(label, min(done, total - 1), total)
            return bool(match)

        workspace = self.workspace
        tools = list_file(workspace, "tools.txt", (p.hashed_pin for p in lock.build_tools))
        install = ["pip", "install", "--link-mode=hardlink", "--no-deps", *options]
        # A second phase has constraints of its own.
        for file in filter(None, [tools, workspace.build_variables.get("UV_BUILD_CONSTRAINT")]):
            install += ["--build-constraints", file]
        install += self._source_options()
        self.progress.transfer(label, 0, total)
        runs = []
        for index, packages in by_index(each for each in lock.pypi if each.files).items():
            # `==1.0` would prefer a wheelhouse's 1.0+site, which has another hash.
            pins = [package.hashed_pin.replace("==", "===", 1) for package in packages]
            runs.append((replace(workspace, index=index), ["--require-hashes"], pins))
        # A commit or a directory has no hash to require.
        if sources := [package.source for package in lock.pypi if package.source]:
            runs.append((workspace, [], sources))
        for place, checks, lines in runs:
            listing = list_file(workspace, "locked.txt", lines)
            outcome = run_uv(place, [*install, *checks, "-r", listing], take_line)
            if outcome.status:
                break
        return outcome


def cached_directory(package: CondaPackage, workspace: Workspace) -> Path:
    """Return where rattler's cache keeps a package, unpacked."""
    return workspace.cache / f"conda/packages/{package.name}-{package.version}-{package.build}"


def _strip_tokens(site_packages: Path) -> None:
    """Take credentials out of direct_url.json. uv drops a password, but keeps a token."""
    for metadata in site_packages.glob("*.dist-info/direct_url.json"):
        text, listing = metadata.read_text(encoding="utf-8"), metadata.with_name("RECORD")
        if (public := strip_url_credentials(text)) != text:
            write_new(metadata, public)
            rows = listing.read_text(encoding="utf-8")
            write_new(listing, re.sub(r"(?m)(?<=\.dist-info/direct_url\.json),.*", ",,", rows))


def _suspect_packages(failed: Outcome, lock: Lock) -> list[str]:
    """List the packages whose cached copy may be why uv failed, if that can be the cause."""
    if known_advice(failed) or is_compiler_error(failed):
        return []
    if "Failed to build" in failed.output:
        return [package.name for package in lock.pypi if package.is_source]
    # uv stops at the first hole in a package's metadata, and a purge leaves many.
    has_holes = re.search(r"/uv/archive-|\.dist-info", failed.output)
    if has_holes:
        return [package.name for package in lock.pypi]
    return []
