"""Write a shared library that has no code, and only depends on another.

It does the work of a symbolic link whose target is not known until a job runs: opening it loads
the other library from wherever that node has it, and `dlsym` looks through to its functions.
Users have no compiler, so the few hundred bytes of ELF are put together here.
"""

import struct

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_TAG = struct.Struct("<QQ")
# 64 bits, little-endian, version 1.
_IDENTITY = b"\x7fELF\x02\x01\x01"
_ET_DYN, _EM_X86_64 = 3, 62
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = (
    0,
    1,
    4,
    5,
    6,
    10,
    11,
)
_READ_WRITE, _PAGE_BYTES = 6, 4096
_SEGMENT_COUNT, _TAG_COUNT = 3, 7


def forwarder_to(soname: str) -> bytes:
    """Return an x86-64 shared library whose only content is its dependency on `soname`."""
    # The loader wants a symbol table and its hash table even where there are no symbols.
    symbols = bytes(24)
    hashes = struct.pack("<4I", 1, 1, 0, 0)
    strings = b"\0" + soname.encode() + b"\0"
    tags_at = _HEADER.size + _SEGMENT_COUNT * _SEGMENT.size
    symbols_at = tags_at + _TAG_COUNT * _TAG.size
    hashes_at = symbols_at + len(symbols)
    strings_at = hashes_at + len(hashes)
    size = strings_at + len(strings)
    tags = (
        (_DT_NEEDED, 1),
        (_DT_SYMTAB, symbols_at),
        (_DT_SYMENT, len(symbols)),
        (_DT_HASH, hashes_at),
        (_DT_STRTAB, strings_at),
        (_DT_STRSZ, len(strings)),
        (_DT_NULL, 0),
    )
    parts = [
        _header(),
        _segment(_PT_LOAD, 0, size, _PAGE_BYTES),
        _segment(_PT_DYNAMIC, tags_at, symbols_at - tags_at, 8),
        # Without this, the loader would make the process's stack executable, or refuse.
        _segment(_PT_GNU_STACK, 0, 0, 16),
        *(_TAG.pack(*tag) for tag in tags),
    ]
    return b"".join([*parts, symbols, hashes, strings])


def _header() -> bytes:
    version, entry_point, sections_at, flags = 1, 0, 0, 0
    start = (_IDENTITY, _ET_DYN, _EM_X86_64, version, entry_point, _HEADER.size, sections_at, flags)
    return _HEADER.pack(*start, _HEADER.size, _SEGMENT.size, _SEGMENT_COUNT, 0, 0, 0)


def _segment(kind: int, start: int, size: int, alignment: int) -> bytes:
    """Pack a program header whose addresses in the file and in memory are the same."""
    return _SEGMENT.pack(kind, _READ_WRITE, start, start, start, size, size, alignment)
