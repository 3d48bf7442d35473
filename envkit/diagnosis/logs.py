"""Open a log: a file or a pipe, compressed or not."""

import importlib
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from envkit.diagnosis.scan import MAX_LOG_BYTES, Scanner, too_large
from envkit.errors import UsageError
from envkit.system.inputs import compression_of, noting_a_wait, open_stream, unreadable

# Imported on demand: a Python that was built on a cluster may lack the last two.
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}


def scan_file(scanner: Scanner, path: str) -> None:
    """Scan the log at a path."""
    try:
        with open_stream(Path(path)) as file:
            _scan(scanner, file, path)
    except OSError as error:
        raise unreadable(path, error) from error


def scan_standard_input(scanner: Scanner) -> None:
    """Scan the log that arrives on standard input."""
    file = cast(io.BufferedReader, sys.stdin.buffer)
    try:
        with noting_a_wait("standard input"):
            file.peek()
        _scan(scanner, file, "input")
    except OSError as error:
        raise unreadable("standard input", error) from error


def _scan(scanner: Scanner, file: io.BufferedReader, name: str) -> None:
    status = os.fstat(file.fileno())
    is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
    if is_device and not file.isatty() and file.peek():
        raise UsageError(f"Cannot read {name}: it is a device, not a log.", "Name a job's output.")
    if status.st_size > MAX_LOG_BYTES:
        raise too_large(name)
    if program := compression_of(file.peek()):
        with _decompressed(file, program, name) as content:
            scanner.read(content, name, may_be_endless=True)
    else:
        scanner.read(file, name, may_be_endless=not stat.S_ISREG(status.st_mode))


@contextmanager
def _decompressed(file: io.BufferedReader, program: str, name: str) -> Iterator[io.BufferedReader]:
    try:
        module = importlib.import_module(_MODULES[program])
    except (KeyError, ImportError) as error:
        raise _compressed(name, program) from error
    damage = (OSError, EOFError, MemoryError, getattr(module, "LZMAError", zlib.error))
    try:
        with module.open(file) as content:
            if inner := compression_of(content.peek(16)):
                raise _compressed(name, f"{inner} and then {program}")
            yield content
    except damage as error:
        raise UsageError(
            f"Cannot read {name}: {program} cannot decompress it ({str(error) or 'no memory'}).",
            f"Copy it again, or pipe in what is left of it: {program} -dc FILE | envkit explain",
        ) from error


def _compressed(name: str, program: str) -> UsageError:
    return UsageError(
        f"Cannot read {name}: it is compressed with {program}.", "Decompress it first."
    )
