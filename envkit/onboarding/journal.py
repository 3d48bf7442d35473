"""Record what onboarding has done.

Each change is recorded before it is made, so that a rerun or an undo finds it.
"""

import datetime
import os
from pathlib import Path
from typing import Literal

import msgspec

from envkit.envs.home_copies import records_directory
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 1


class WrittenFile(msgspec.Struct, frozen=True):
    """Records a file that onboarding wrote."""

    hashes: tuple[str, ...] = msgspec.field(name="sums")
    """With any other hash, the file is the member's now. There are two while it is replaced."""
    inputs: str = ""


class CreatedEnv(msgspec.Struct, frozen=True):
    """Records an environment that onboarding created or adopted."""

    created: datetime.datetime | None = None
    """Its record's date, which tells it from another of its name. None while it is made."""
    inputs: str = ""
    requested: tuple[str, ...] = ()
    """The lab's packages. Whatever else it has, the member added."""


class Block(msgspec.Struct, frozen=True):
    """Records the block that onboarding put into a shell's start-up file."""

    lines: tuple[str, ...]
    made_file: bool
    ended_line: bool
    """Whether the file's last line had no newline, and was given one."""


class KerasLink(msgspec.Struct, frozen=True):
    """Records what ~/.keras was before onboarding linked it."""

    was: Literal["absent", "folder"]
    target: str


class Journal(msgspec.Struct, kw_only=True):
    """Lists everything that onboarding changed in an account."""

    version: int
    prefix: str | None = None
    """The member's --prefix, which holds for later runs too."""
    directories: list[str] = msgspec.field(default_factory=list, name="folders")
    files: dict[str, WrittenFile] = {}
    blocks: dict[str, Block] = {}
    envs: dict[str, CreatedEnv] = {}
    keras: KerasLink | None = None
    datasets: dict[str, list[str]] = {}
    examined: dict[str, str] = {}
    """For each environment, the build that passed the doctor."""

    def save(self) -> None:
        """Write the journal, if it has changed."""
        self._add_absent(journal_path().parent)
        content = as_json(self)
        if not journal_path().exists() or journal_path().read_bytes() != content:
            write_atomically(journal_path(), content)

    def record_directories(self, *directories: Path) -> None:
        """Record the directories on these paths that do not exist yet, and save."""
        for directory in directories:
            self._add_absent(directory)
        self.save()

    def _add_absent(self, directory: Path) -> None:
        absent = [
            str(each) for each in (directory, *directory.parents) if not os.path.lexists(each)
        ]
        self.directories += [each for each in absent if each not in self.directories]


def journal_path() -> Path:
    """Return where the journal is kept."""
    return records_directory().with_name("onboarding.json")


def read_journal() -> Journal:
    """Read the journal, or start an empty one."""
    if not os.path.lexists(journal_path()):
        return Journal(version=FORMAT_VERSION)
    return read_document(journal_path(), Journal, newest=FORMAT_VERSION)
