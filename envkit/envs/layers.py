"""A member's layer and the shared environment under it, seen as one."""

from msgspec import structs

from envkit.envs import catalog
from envkit.envs.record import EnvRecord, lock_of_record
from envkit.locks.lock import Lock, version_for


def flatten_layer(record: EnvRecord, own: Lock) -> tuple[EnvRecord, Lock]:
    base = record.base and catalog.at_path(record.base.path)
    if not base:
        return record, own
    lock = lock_of_record(base)
    pypi = tuple(p for _, p in sorted({p.name: p for p in (*own.pypi, *lock.pypi)}.items()))
    requested = (*lock.requested, *own.requested)
    lock = structs.replace(
        lock,
        version=version_for(pypi),
        requested=requested,
        pypi=pypi,
        build_tools=lock.build_tools or own.build_tools,
    )
    return structs.replace(base, name=record.name, requested=requested), lock
