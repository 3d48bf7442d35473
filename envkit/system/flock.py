"""Run uv and rattler on a file system without `flock`, which both insist on.

envkit's own lock keeps every other process off their cache meanwhile, so a seccomp filter has the
kernel answer the call with success for that program and its children.
"""

import ctypes
import errno
import fcntl
import os
import struct
import tempfile
from pathlib import Path

from envkit.errors import EnvkitError

# 524 is the kernel's internal ENOTSUPP, which Cray's DVS lets out. Python has no name for it.
_NO_FLOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)
# For each machine, its AUDIT_ARCH value and the number of its `flock` call.
_ARCHITECTURES = {"x86_64": (0xC000003E, 73), "aarch64": (0xC00000B7, 32)}

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_BPF_LOAD, _BPF_JUMP_IF_EQUAL, _BPF_RETURN = 0x20, 0x15, 0x06
_CALL_NUMBER_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_RETURN_ALLOW, _RETURN_ERRNO_ZERO = 0x7FFF0000, 0x00050000
_INSTRUCTION = struct.Struct("HBBI")


def lacks_flock(directory: Path) -> bool:
    """Tell whether a directory's file system refuses `flock`."""
    with tempfile.TemporaryFile(dir=directory) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in _NO_FLOCK_ERRORS:
                raise
            return True
    return False


def skip_flock_in_this_thread() -> None:
    """Make `flock` do nothing and succeed, in the calling thread and the programs that it starts.

    This cannot be undone, so call it in a thread that then ends.
    """
    machine = os.uname().machine
    if machine not in _ARCHITECTURES:
        raise _cannot_skip(f"envkit has no seccomp filter for {machine}.")
    program = _filter_program(*_ARCHITECTURES[machine])
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // _INSTRUCTION.size, ctypes.addressof(buffer))
    # Without root, the kernel takes a filter only from a thread that can gain no privileges.
    _prctl(_PR_SET_NO_NEW_PRIVS, 1, None)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header)


def _filter_program(architecture: int, flock_number: int) -> bytes:
    # A jump gives how many instructions to skip if equal, and how many if not.
    instructions = [
        # In a program for another architecture, the same number is another call.
        (_BPF_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 0, 3, architecture),
        (_BPF_LOAD, 0, 0, _CALL_NUMBER_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 0, 1, flock_number),
        (_BPF_RETURN, 0, 0, _RETURN_ERRNO_ZERO),
        (_BPF_RETURN, 0, 0, _RETURN_ALLOW),
    ]
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in instructions)


def _prctl(option: int, value: int, pointer: bytes | None) -> None:
    prctl, unused = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong(0)
    if prctl(option, ctypes.c_ulong(value), ctypes.c_char_p(pointer), unused, unused) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise _cannot_skip(f"The kernel refused a seccomp filter: {reason}.")


def _cannot_skip(detail: str) -> EnvkitError:
    return EnvkitError(
        "The prefix's file system has no flock, which the installers need.",
        "Choose a --prefix on another file system, or run the command on another node.",
        detail,
    )
