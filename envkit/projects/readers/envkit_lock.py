"""Read a lock that envkit exported."""

from envkit.locks.lock import Lock, parse_lock
from envkit.projects.readers.base import ProjectFile, Syntax


def recognizes(file: ProjectFile) -> bool:
    return file.syntax is Syntax.TOML and "inputs" in file.toml and "entry" in file.toml


def read(file: ProjectFile) -> Lock:
    return parse_lock(file.text, file.path)
