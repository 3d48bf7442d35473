"""Read the lock in a bundle that envkit exported."""

from envkit.locks.bundle import is_bundle, lock_in
from envkit.locks.lock import Lock
from envkit.projects.readers.base import ProjectFile


def recognizes(file: ProjectFile) -> bool:
    return is_bundle(file.path)


def read(file: ProjectFile) -> Lock:
    return lock_in(file.path)
