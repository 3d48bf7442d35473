"""Run uv and rattler on a file system without `flock`, which both insist on.

envkit's own lock keeps every other process off their cache meanwhile, so the kernel is told to
answer the call with success for that program and its children.
"""

import ctypes
import errno
import fcntl
import os
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

# 524 is the kernel's internal ENOTSUPP, which Cray's DVS lets out. Python has no name for it.
_NO_LOCKING = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)
_SYS_FLOCK = 32 if os.uname().machine == "aarch64" else 73
_NO_NEW_PRIVS, _SET_SECCOMP, _FILTER = 38, 22, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NO_ERROR = 0x7FFF0000, 0x00050000
_RULES = (
    (_LOAD, 0, 0, 0),
    (_JUMP_IF_EQUAL, 0, 1, _SYS_FLOCK),
    (_RETURN, 0, 0, _NO_ERROR),
    (_RETURN, 0, 0, _ALLOW),
)


def flock_waiver(directory: Path) -> Callable[[], None] | None:
    """What a child must call before it starts. None where the folder has `flock`."""
    with tempfile.TemporaryFile(dir=directory) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None
        except OSError as error:
            if error.errno not in _NO_LOCKING:
                raise
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in _RULES))

    def waive() -> None:
        prctl(_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
        prctl(_SET_SECCOMP, word(_FILTER), struct.pack("HP", len(_RULES), ctypes.addressof(rules)))

    return waive
