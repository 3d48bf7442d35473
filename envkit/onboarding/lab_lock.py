"""The format of a lab's lock, and whether it is still that of the lab file."""

import os
from pathlib import Path

import msgspec

from envkit.errors import EnvkitError
from envkit.locks.lock import Lock, digest_of
from envkit.onboarding.lab_file import Lab
from envkit.projects.readers.detect import read_file
from envkit.system.documents import read_document

FORMAT_VERSION = 1


class Locked(msgspec.Struct, frozen=True, kw_only=True):
    table: str
    file: str
    """Digests of what it was resolved from."""
    lock: Lock


class LabLock(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    envs: dict[str, Locked]


def lock_path(lab: Lab) -> Path:
    return lab.path.with_name(f"{lab.path.stem}.lock.toml")


def read_lab_lock(lab: Lab) -> dict[str, Locked]:
    if not os.path.lexists(lock_path(lab)):
        return {}
    return read_document(lock_path(lab), LabLock, newest=FORMAT_VERSION).envs


def table_digest(lab: Lab, name: str) -> str:
    """The order and letter case of packages decide nothing, and nor does sharing."""
    table = lab.file.envs[name]
    words = [(each or "").strip().lower() for each in (table.entry, table.kind, table.cuda)]
    packages = sorted(
        {each if "/" in each else "".join(each.lower().split()) for each in table.packages}
    )
    return digest_of([words, table.python, packages, table.file, table.modules, table.kernel])


def file_digest(lab: Lab, name: str) -> str:
    """Of what it asks for, so that comments and line endings may change."""
    file = lab.file.envs[name].file
    if file is None:
        return ""
    try:
        given = read_file(lab.beside(file))
    except EnvkitError as error:
        raise lab.error_in(f"envs.{name}.file", error) from error
    if isinstance(given, Lock):
        return given.digest
    dependencies = [*given.dependencies, *filter(None, [given.python])]
    # A folder's address differs from clone to clone.
    lines = [
        (w.written if w.url else w.requirement, w.marker, w.is_constraint) for w in dependencies
    ]
    return digest_of([sorted(lines), given.entry])


def is_current(lab: Lab, name: str, locked: Locked) -> bool:
    """The lock stands in for a project file that was not handed out with it."""
    file = lab.file.envs[name].file
    is_absent = file is not None and not lab.beside(file).exists()
    is_same_file = is_absent or locked.file == file_digest(lab, name)
    return locked.table == table_digest(lab, name) and is_same_file
