"""Combine a member's layer with the shared environment under it."""

from msgspec import structs

from envkit.envs import catalog
from envkit.envs.home_copies import lock_of_record
from envkit.envs.kinds import site_packages_of
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import installed_records
from envkit.locks.lock import CondaRequest, Lock, with_oldest_version


def flatten_layer(record: EnvRecord, own: Lock) -> tuple[EnvRecord, Lock]:
    """Return a layer's record and lock as if it held the shared environment's packages too.

    Any other environment comes back unchanged.
    """
    base = catalog.at_path(record.base.path) if record.base else None
    if base is None:
        return record, own
    lock = lock_of_record(base)
    # The shared environment comes first on sys.path, so its version of a package wins.
    by_name = {package.name: package for package in (*own.pypi, *lock.pypi)}
    pypi = tuple(by_name[name] for name in sorted(by_name))
    requested = (*lock.requested, *own.requested)
    lock = structs.replace(
        lock,
        requested=requested,
        pypi=pypi,
        build_tools=lock.build_tools or own.build_tools,
        conda=tuple({each.name: each for each in (*own.conda, *lock.conda)}.values()),
        conda_requested=CondaRequest(
            specs=(*lock.conda_requested.specs, *own.conda_requested.specs),
            channels=(*lock.conda_requested.channels, *own.conda_requested.channels),
        ),
        compiles_for=lock.compiles_for or own.compiles_for,
        indexes=lock.indexes.then(own.indexes),
    )
    return structs.replace(base, name=record.name, requested=requested), with_oldest_version(lock)


def has_package(record: EnvRecord, name: str) -> bool:
    """Tell whether a Python package is installed in an environment, or in the one under it."""
    return installed_version(record, name) is not None


def installed_version(record: EnvRecord, name: str) -> str | None:
    """Return a Python package's version in an environment or the one under it, if it is there."""
    if record.packed:
        lock = lock_of_record(record)
        versions = {each.name: each.version for each in lock.conda}
        return (versions | {each.name: each.version for each in lock.pypi}).get(name)
    if found := installed_records(site_packages_of(record, record.path)).get(name):
        return found.parent.stem.rpartition("-")[2]
    return installed_version(record.base, name) if record.base else None
