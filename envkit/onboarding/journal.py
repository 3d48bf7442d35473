"""What onboarding has done. Each change is noted before it is made, so a rerun or undo finds it."""

import datetime
import os
from pathlib import Path
from typing import Literal

import msgspec

from envkit.envs.record import records_directory
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 1


class Written(msgspec.Struct, frozen=True):
    sums: tuple[str, ...]
    """With any other, the file is the member's now. There are two while it is being replaced."""
    inputs: str = ""


class Made(msgspec.Struct, frozen=True):
    created: datetime.datetime | None = None
    """That of its record, which tells it from a namesake. None while it is being made."""
    inputs: str = ""
    requested: tuple[str, ...] = ()
    """Whatever else it has, the member added."""


class Block(msgspec.Struct, frozen=True):
    lines: tuple[str, ...]
    made_file: bool
    ended_line: bool
    """The file's last line had no end, and was given one."""


class KerasLink(msgspec.Struct, frozen=True):
    was: Literal["absent", "folder"]
    target: str


class Journal(msgspec.Struct, kw_only=True):
    version: int
    prefix: str | None = None
    """The member's --prefix, which holds for later runs too."""
    directories: list[str] = msgspec.field(default_factory=list, name="folders")
    files: dict[str, Written] = {}
    blocks: dict[str, Block] = {}
    envs: dict[str, Made] = {}
    keras: KerasLink | None = None
    datasets: dict[str, list[str]] = {}
    examined: dict[str, str] = {}
    """For each environment, the build that passed the doctor."""

    def save(self) -> None:
        self._note(journal_path().parent)
        content = as_json(self)
        if not journal_path().exists() or journal_path().read_bytes() != content:
            write_atomically(journal_path(), content)

    def will_make(self, *directories: Path) -> None:
        for directory in directories:
            self._note(directory)
        self.save()

    def _note(self, directory: Path) -> None:
        absent = [
            str(each) for each in (directory, *directory.parents) if not os.path.lexists(each)
        ]
        self.directories += [each for each in absent if each not in self.directories]


def journal_path() -> Path:
    return records_directory().with_name("onboarding.json")


def read_journal() -> Journal:
    if not os.path.lexists(journal_path()):
        return Journal(version=FORMAT_VERSION)
    return read_document(journal_path(), Journal, newest=FORMAT_VERSION)
