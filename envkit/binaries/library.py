"""What an ELF shared library needs, and which GPUs it holds code for."""

import mmap
import os
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from envkit.compat.versions import numbers

# A fat binary is a header (magic, version 1, its own size 16, then the size of the rest)
# followed by one entry for each architecture. clang puts them in .rodata as well as .nv_fatbin.
_FATBIN = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_ENTRY = struct.Struct("<HHIQ12xI")
_PTX, _NATIVE = 1, 2


@dataclass(frozen=True)
class LibraryFacts:
    needed: tuple[str, ...]
    glibc: str | None
    native: Counter[int]
    """For each architecture, how many fat binaries have code for it."""
    ptx: Counter[int]


def read_library(path: Path) -> LibraryFacts:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        needed: list[str] = []
        versions: list[str] = []
        for section in ELFFile(file).iter_sections():
            if isinstance(section, DynamicSection):
                needed += [vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED")]
            elif isinstance(section, GNUVerNeedSection):
                versions += [each.name for _, names in section.iter_versions() for each in names]
        code = _gpu_code(content)
    glibcs = [name[6:] for name in versions if re.fullmatch(r"GLIBC_[0-9.]+", name)]
    return LibraryFacts(
        tuple(needed), max(glibcs, key=numbers, default=None), code[_NATIVE], code[_PTX]
    )


def search_paths(path: Path) -> tuple[list[Path], list[Path]]:
    """Its RPATH, which the loader tries before LD_LIBRARY_PATH, and its RUNPATH, which after."""
    told: dict[str, str] = {}
    with path.open("rb") as file:
        for section in ELFFile(file).iter_sections():
            for tag in section.iter_tags() if isinstance(section, DynamicSection) else ():
                told |= {
                    kind: vars(tag)[kind] for kind in ("rpath", "runpath") if kind in vars(tag)
                }
    rpath, runpath = (
        [
            Path(os.path.normpath(re.sub(r"\$\{?ORIGIN\}?", lambda _: str(path.parent), directory)))
            for directory in told.get(kind, "").split(":")
            if directory
        ]
        for kind in ("rpath", "runpath")
    )
    return [] if runpath else rpath, runpath


def _gpu_code(content: mmap.mmap) -> dict[int, Counter[int]]:
    code: dict[int, Counter[int]] = {_PTX: Counter(), _NATIVE: Counter()}
    start = content.find(_FATBIN, 0)
    while start >= 0:
        end = start + 16 + int.from_bytes(content[start + 8 : start + 16], "little")
        entries = _entries(content, start + 16, end) if end <= len(content) else set()
        for kind, architecture in entries:
            code[kind][architecture] += 1
        start = content.find(_FATBIN, end if entries else start + 1)
    return code


def _entries(content: mmap.mmap, position: int, end: int) -> set[tuple[int, int]]:
    entries = set()
    while position + _ENTRY.size <= end:
        kind, _, header_size, payload_size, architecture = _ENTRY.unpack_from(content, position)
        if header_size < _ENTRY.size:
            break
        if kind in (_PTX, _NATIVE):
            entries.add((kind, architecture))
        position += header_size + payload_size
    return entries
