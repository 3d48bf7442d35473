"""Read what is known of one build, from its own files or else from the copies in the home."""

import contextlib
import datetime
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envkit.envs.history import History, read_history, version_changes
from envkit.envs.home_copies import copy_of, lock_of_record
from envkit.envs.image import contents_of
from envkit.envs.kinds import site_packages_of
from envkit.envs.manifest import Claims, Manifest, read_claims, read_manifest
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import LOCK, RECORD, EnvRecord, read_record
from envkit.envs.snapshots import Snapshot, find_snapshot
from envkit.errors import UsageError
from envkit.locks.lock import Lock, read_lock

# Larger files are hard links into the cache.
MAX_EDITABLE_BYTES = 1_000_000


@dataclass(frozen=True)
class Build:
    """Stands for a directory in a prefix's `builds`, which may be damaged or gone."""

    path: Path
    record: EnvRecord
    lock: Lock
    manifest: Manifest | None

    @property
    def site_packages(self) -> Path:
        return site_packages_of(self.record, contents_of(self.record, self.path))

    @cached_property
    def claims(self) -> Claims:
        return read_claims(self.record, self.lock, self.path, self.manifest)

    @cached_property
    def finished_at(self) -> float:
        """Return when envkit last wrote a package's file. Later dates call for hashing."""
        try:
            return os.stat(self.path / PRIVATE / RECORD).st_mtime
        except OSError:
            return 0

    def may_be_edited(self, status: os.stat_result) -> bool:
        """Tell from its date whether one of its files may have changed since the build ended."""
        # Each later build dates anew the libraries that it shares, and they are gigabytes.
        is_shared = status.st_nlink > 1 and status.st_size > MAX_EDITABLE_BYTES
        return status.st_mtime > (self._last_build_at if is_shared else self.finished_at)

    @cached_property
    def _last_build_at(self) -> float:
        dates = [self.finished_at]
        for record in self.path.parent.glob(f"*.????????/{PRIVATE}/{RECORD}"):
            with contextlib.suppress(OSError):
                dates.append(record.stat().st_mtime)
        return max(dates)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(record=self.record, lock=self.lock, manifest=self.manifest)


def read_build(path: Path, environment: EnvRecord | None = None) -> Build | None:
    """Read a build. Return None if nothing says what it holds.

    `environment` is the one whose build it is believed to be. Its record and lock are the last
    resort: no file is taken for envkit's on their word alone, without a hash that matches.
    """
    record, lock, manifest = None, None, read_manifest(path)
    with contextlib.suppress(UsageError):
        record = read_record(path / PRIVATE)
    with contextlib.suppress(UsageError):
        lock = read_lock(path / PRIVATE / LOCK)
    if not (record and lock and manifest) and (snapshot := find_snapshot(path)):
        record = record or snapshot.record
        lock = lock or snapshot.lock
        manifest = manifest or snapshot.manifest
    if environment and not lock:
        with contextlib.suppress(UsageError):
            lock = lock_of_record(environment)
    record = record or environment
    return Build(path, record, lock, manifest) if record and lock else None


def current_build_path(record: EnvRecord) -> Path | None:
    """Find an environment's build, even if its link was deleted or leads nowhere."""
    layout = record.layout
    linked = layout.build_of(record.name)
    if linked and linked.is_dir():
        return linked
    copy = copy_of(record)
    if copy and (latest := read_history(copy.directory).latest):
        last = layout.builds / latest.build
        return last if last.is_dir() else linked
    # An earlier envkit kept no history, but marked every build other than the current one.
    unmarked = [each for each in layout.builds_of(record.name) if not layout.is_marked(each)]
    return max(unmarked, key=os.path.getmtime, default=linked)


def current_build(record: EnvRecord) -> Build:
    """Read an environment's build. Its directory may be gone, but raise if its lock is too."""
    path = current_build_path(record) or record.path
    return read_build(path, record) or Build(path, record, lock_of_record(record), None)


def history_of(record: EnvRecord) -> History:
    """Read an environment's history, and complete it by what an earlier envkit did."""
    build = current_build_path(record)
    history = read_history(build / PRIVATE) if build else History()
    if not history.revisions and (copy := copy_of(record)):
        history = read_history(copy.directory)
    if build is None or history.has_build(build):
        return history
    layout = record.layout
    retired = [each for each in layout.unlinked_builds(record.name) if layout.retired_at(each)]
    unlisted = [
        read_build(each) for each in retired if each != build and not history.has_build(each)
    ]
    builds = sorted(filter(None, unlisted), key=lambda each: each.finished_at)
    builds += filter(None, [read_build(build, record)])
    for before, each in zip([None, *builds], builds, strict=False):
        history = _with_unlisted_build(history, before, each)
    return history


def _with_unlisted_build(history: History, before: Build | None, build: Build) -> History:
    record = build.record
    time = record.created
    if history.revisions and build.finished_at:
        time = datetime.datetime.fromtimestamp(build.finished_at, datetime.UTC)
    return history.extended(
        "update" if history.revisions else "create",
        describe_contents(record),
        build.path,
        versions=version_changes(before.lock, build.lock) if before else (),
        time=time,
    )


def describe_contents(record: EnvRecord) -> str:
    """Name an environment's entry and the packages that were asked for."""
    if asked := (*record.requested, *record.conda_specs):
        return f"{record.entry.name} with {', '.join(asked)}"
    return record.entry.name
