"""Make a damaged or purged environment again from its lock, and keep the user's own files."""

import os
import socket
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec import structs

from envkit.builder.handover import Predecessor
from envkit.builder.switch import Reason
from envkit.envs import catalog
from envkit.envs.build import Build, current_build
from envkit.envs.cuda_home import outdated_files
from envkit.envs.damage import Damage, find_damage
from envkit.envs.home_copies import copy_of
from envkit.envs.inventory import MOVED_FROM
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import RECORD, EnvRecord, read_record
from envkit.envs.relocation import Relocation
from envkit.errors import UsageError
from envkit.locks.bundle import lock_in
from envkit.locks.lock import Lock, PypiPackage
from envkit.locks.names import name_of
from envkit.locks.relative_paths import is_installable
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine
from envkit.sites.profile import Site
from envkit.sites.storage import choose_prefix
from envkit.system.files import is_same_place
from envkit.workflows.rebuild import Rebuilt, rebuild, spec_for_lock


@dataclass(frozen=True)
class RepairPlan:
    """Says what is wrong with an environment, and the prefix on which it will be made again."""

    record: EnvRecord
    build: Build
    damage: Damage
    prefix: Path

    @property
    def is_moving(self) -> bool:
        return not is_same_place(self.prefix, self.record.prefix)

    @property
    def is_needed(self) -> bool:
        return bool(self.damage) or self.is_moving


def plan_repair(record: EnvRecord, prefix: str | None = None) -> RepairPlan:
    """Hash every file of an environment to find its damage. `prefix` is one to move it to."""
    require_supported_machine()
    place = Path(record.prefix) if prefix is None else choose_prefix(prefix).path
    build = current_build(record)
    damage = find_damage(build, thorough=True)
    damage.outdated = [file for file in outdated_files(build.path) if file not in damage.missing]
    if os.path.exists(build.path / MOVED_FROM):
        damage.altered.append(MOVED_FROM)
    try:
        read_record(record.path / PRIVATE)
    except UsageError:
        damage.missing.append(f"{PRIVATE}/{RECORD}")
    return RepairPlan(record, build, damage, place)


def repair(
    plan: RepairPlan, progress: Progress, bundle: Path | None = None, site: Site | None = None
) -> Rebuilt:
    """Build an environment again from its lock. `site` is for Dask's settings."""
    record, build = plan.record, plan.build
    if bundle and not set(build.lock.pypi) <= set(lock_in(bundle).pypi):
        raise UsageError(
            f"{bundle} does not have the packages of {record.name}.", "Export it anew."
        )
    _warn_if_from_other_storage(record, progress)
    # The build's own record is right even where the copy in the home is stale.
    new = structs.replace(build.record, prefix=str(plan.prefix), name=record.name)
    spec = replace(
        spec_for_lock(new, _without_lost_sources(build, progress), progress),
        bundle=bundle,
        verify_cache=True,
        predecessor=Predecessor(build.path, record, build, thorough=True),
    )
    summary = f"moved to {plan.prefix}" if plan.is_moving else str(plan.damage)
    rebuilt = rebuild(record, spec, Reason("repair", summary), progress, site)
    progress.say(f"Restored {record.name} at {rebuilt.record.path}")
    return rebuilt


def _warn_if_from_other_storage(record: EnvRecord, progress: Progress) -> None:
    copy = copy_of(record)
    storage = copy.storage if copy else None
    if storage and storage.host != socket.gethostname() and not catalog.is_here(record):
        progress.warn(
            f"No trace of {record.name} is on this storage. It is made from the record that was "
            f"saved on {storage.host}, which stays as it is."
        )


def _without_lost_sources(build: Build, progress: Progress) -> Lock:
    """Leave out of a build's lock the local projects that are gone, so that the rest works."""
    lock, relocation = build.lock, Relocation(build.record, build.path)
    lost = [each for each in lock.pypi if _is_lost(each, relocation)]
    for package in lost:
        progress.warn(
            f"{package.name} is left out, as its source is gone. When that is back: "
            f"envkit add {build.record.name} {package.source}"
        )
    names = {*(each.name for each in lost), *(each.source for each in lost)}
    return structs.replace(
        lock,
        pypi=tuple(each for each in lock.pypi if each not in lost),
        requested=tuple(each for each in lock.requested if name_of(each) not in names),
    )


def _is_lost(package: PypiPackage, relocation: Relocation) -> bool:
    url = urlsplit(relocation.apply(package.source).split()[-1]) if package.source else None
    if url is None or url.scheme != "file":
        return False
    path = Path(url2pathname(url.path))
    if path.is_dir() and not url.fragment:
        return not is_installable(path)
    return not path.exists()
