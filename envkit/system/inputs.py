"""Open the files that users name, which may be pipes, devices, archives or far too large."""

import functools
import io
import json
import os
import re
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envkit.errors import UsageError

MAX_BYTES = 4_000_000
SILENT_SECONDS = 1
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
}


def compression_of(start: bytes) -> str | None:
    """Name the program that compressed a file, given its first bytes."""
    return next((name for name, magic in _SIGNATURES.items() if re.match(magic, start)), None)


def unreadable(path: Path | str, error: OSError) -> UsageError:
    """Make the error for a file that the system cannot open or read."""
    return UsageError(f"Cannot read {path}: {error.strerror or error}.", "Check the path.")


@contextmanager
def noting_a_wait(name: Path | str) -> Iterator[None]:
    """Say what envkit waits for, if the block is slow: a pipe's writer may never come."""
    note = threading.Timer(SILENT_SECONDS, sys.stderr.write, [f"Waiting for {name}.\n"])
    note.start()
    try:
        yield
    finally:
        note.cancel()


def open_stream(path: Path) -> io.BufferedReader:
    """Open a file to read it once from its start. Wait for a pipe's first bytes, as `cat` does."""
    if path.is_file():
        return path.open("rb")
    with noting_a_wait(path):
        file = path.open("rb")
        file.peek()
        return file


def open_archive(path: Path) -> io.BufferedReader:
    """Open a file in which the reader must seek, as it cannot in a pipe or a device."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise UsageError(
                f"Cannot read {path}: it is a directory, a pipe or a device.",
                "Name a regular file. Save a pipe's content to one first.",
            )
        return path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from error


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a text file of limited size, in UTF-8 or UTF-16."""
    try:
        status = path.stat()
        if stat.S_ISFIFO(status.st_mode):
            content = _read_pipe(Path(os.path.abspath(path)), status.st_ino)
        else:
            content = _read_start(path)
    except OSError as error:
        raise unreadable(path, error) from error
    _require_plain_and_small(content, path)
    try:
        # Given bytes, json's helper recognises a BOM and UTF-16 as Windows editors write them.
        return content.decode(json.detect_encoding(content), errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"Cannot read {path}, line {line}: "
            f"the byte {error.object[error.start]:#x} is not {error.encoding.upper()}.",
            "Save it as UTF-8.",
        ) from error


def _read_start(path: Path) -> bytes:
    with open_stream(path) as file:
        return file.read(MAX_BYTES + 1)


@functools.cache
def _read_pipe(path: Path, _inode: int) -> bytes:
    """Read a pipe and remember its content, as a command may ask for one file twice."""
    return _read_start(path)


def _require_plain_and_small(content: bytes, path: Path) -> None:
    if program := compression_of(content):
        raise UsageError(
            f"Cannot read {path}: it is compressed with {program}.", "Decompress it first."
        )
    if content.startswith(b"ustar", 257) and b"\0" in content[:257]:
        raise UsageError(
            f"Cannot read {path}: it is a tar archive.",
            "Name a file from inside it. A bundle must be a regular file, as envkit exported it.",
        )
    if len(content) > MAX_BYTES:
        raise UsageError(
            f"Cannot read {path}: it is over the limit of {MAX_BYTES // 1_000_000} MB.",
            "Check that it is the file that you meant.",
        )
