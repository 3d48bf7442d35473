"""Write the files that a user names or keeps: replace only envkit's own, and keep their links."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from envkit.errors import EnvkitError
from envkit.system.files import nearest_existing

MAX_INSPECTED_BYTES = 8_000_000
_HASH_LABEL = "Hash of the lines above:"
_HASH_LINE = re.compile(rf"(?m)^(?:#|<!--) {_HASH_LABEL} (\w+).*\n?".encode())


@dataclass(frozen=True)
class OutputKind:
    """Says which file a command's output may replace."""

    hint: str
    """What to do about a file that is in the way."""
    start: bytes | None = None
    """A regular expression for the start of an earlier output. Without it, none is replaced."""
    is_executable: bool = False


def with_hash(text: str, comment: str = "# {}") -> str:
    """End a text with a comment that holds its hash, by which a later edit is noticed."""
    return text + comment.format(f"{_HASH_LABEL} {_hash(os.fsencode(text))}") + "\n"


def require_replaceable(path: Path, kind: OutputKind, *, force: bool = False) -> None:
    """Raise unless an output can be written at a path. `force` allows any regular file there."""
    if is_stream(path):
        return
    if os.path.exists(path) and not path.is_file():
        raise EnvkitError(f"{path} is not a regular file.", "Name another file.")
    if not force and (obstacle := obstacle_to_replacing(path, kind)):
        raise EnvkitError(f"{path} {obstacle}, and was left alone.", kind.hint)
    directory = nearest_existing(Path(os.path.realpath(path)).parent)
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise EnvkitError(f"You cannot write into {directory}.", "Use a directory of your own.")


def is_stream(path: Path) -> bool:
    """Tell whether a path is a pipe or a character device, which has no content to lose."""
    return path.is_fifo() or path.is_char_device()


def write_output(path: Path, content: bytes, kind: OutputKind) -> None:
    """Write a command's output, as `writing_output` does."""
    with writing_output(path, kind) as file:
        file.write(content)


@contextlib.contextmanager
def writing_output(path: Path, kind: OutputKind, *, force: bool = False) -> Iterator[BinaryIO]:
    """Yield a file for a command's output, which reaches `path` only if the block succeeds."""
    require_replaceable(path, kind, force=force)
    if is_stream(path):
        with path.open("wb") as stream:
            yield stream
        return
    try:
        with rewriting(path, new_mode=0o777 if kind.is_executable else 0o666) as file:
            yield file
            # A bundle takes minutes, in which the user may have put a file there.
            require_replaceable(path, kind, force=force)
    except OSError as error:
        hint = "It was left as it was. Check the free space and your rights there."
        raise EnvkitError(f"Cannot write {path}: {error.strerror or error}.", hint) from error


@contextlib.contextmanager
def rewriting(path: Path, *, new_mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file whose content becomes that of `path` if the block succeeds.

    An existing file keeps its symbolic and hard links, its owner and its mode. A new one gets
    `new_mode`, less the umask.
    """
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    old = _status_of(real)
    draft = _temporary_beside(real, "draft")
    try:
        with _create(draft, 0o600 if old else new_mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old is None or (old.st_nlink == 1 and _take_attributes(draft, real, old)):
            draft.replace(real)
        else:
            _overwrite(real, draft)
    finally:
        draft.unlink(missing_ok=True)


def obstacle_to_replacing(path: Path, kind: OutputKind) -> str | None:
    """Say why the file at a path may not be replaced, or return None if it may."""
    if kind.start is None:
        return "exists" if os.path.lexists(path) else None
    if not os.path.exists(path):
        return None
    with path.open("rb") as file:
        content = file.read(MAX_INSPECTED_BYTES)
    # `mktemp` leaves an empty file.
    if content and not re.match(kind.start, content):
        return "is not envkit's"
    # Locks, and the outputs of earlier releases, have no hash.
    line = _HASH_LINE.search(content)
    if line and line[1].decode() != _hash(content[: line.start()] + content[line.end() :]):
        return "was edited after envkit wrote it"
    return None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _temporary_beside(path: Path, suffix: str) -> Path:
    # The name is cut, as the whole may be as long as a name can be.
    return path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.{suffix}")


def _create(path: Path, mode: int) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _take_attributes(draft: Path, original: Path, status: os.stat_result) -> bool:
    """Give a draft a file's owner, group, mode and ACL. Return False if that is not allowed."""
    own = draft.stat()
    try:
        if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid):
            os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(original, draft)
        os.utime(draft, ns=(own.st_atime_ns, own.st_mtime_ns))
    except OSError:
        draft.chmod(stat.S_IRUSR | stat.S_IWUSR)
        return False
    return True


def _overwrite(path: Path, draft: Path) -> None:
    """Copy a draft into a file that a rename would part from its other names or its owner.

    That is not one step, so the old content lies beside it until the new one is whole.
    """
    backup = _temporary_beside(path, "old")
    try:
        # Opening it for writing shows a lack of rights before anything has changed.
        with path.open("r+b") as old, _create(backup, 0o600) as copy:
            _copy_content(old, copy)
    except BaseException:
        backup.unlink(missing_ok=True)
        raise
    try:
        _copy_over(draft, path)
    except BaseException:
        draft.unlink()
        try:
            _copy_over(backup, path)
        except OSError as error:
            message = f"Cannot write {path}, nor restore it: {error.strerror}."
            raise EnvkitError(message, f"Its old content is in {backup}") from error
        backup.unlink()
        raise
    backup.unlink()


def _copy_over(source: Path, target: Path) -> None:
    # It is not emptied first, so that it keeps the blocks that restoring it needs.
    with source.open("rb") as old, target.open("r+b") as new:
        _copy_content(old, new)


def _copy_content(source: BinaryIO, target: BinaryIO) -> None:
    shutil.copyfileobj(source, target)
    target.truncate()
    target.flush()
    os.fsync(target.fileno())
