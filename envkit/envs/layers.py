"""Combine a member's layer with the shared environment under it."""

from msgspec import structs

from envkit.envs import catalog
from envkit.envs.home_copies import lock_of_record
from envkit.envs.record import EnvRecord
from envkit.locks.lock import Lock, version_for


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
        version=version_for(pypi),
        requested=requested,
        pypi=pypi,
        build_tools=lock.build_tools or own.build_tools,
    )
    return structs.replace(base, name=record.name, requested=requested), lock
