"""Name the parts of a packed build, and read its squashfs image without mounting it.

The packages are in the image, which is mounted on `env` for each program that needs them. Beside it
are only the scripts, the records and the tools that mount it.
"""

import struct
from collections.abc import Iterable
from pathlib import Path

from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.sites.units import HOUR
from envkit.system import process

MOUNT = "env"
IMAGE = f"{PRIVATE}/image.sqfs"
TOOLS = f"{PRIVATE}/tools"
ENTER = "bin/envkit-enter"
# Inside the image: the NUL-separated lists of the files that hold the environment's path.
TEXTS_WITH_PATH = f"{PRIVATE}/texts-with-path"
BINARIES_WITH_PATH = f"{PRIVATE}/binaries-with-path"
# An image is built under a path of this length, so that any other fits in its place. With
# `/.envkit/conda`, it is within the 255 bytes that conda's packages leave.
PADDED_LENGTH = 240
UNPACKED_COPIES = "envkit-unpacked-"
"""With the user's number, names the directory on a node's disk that holds unpacked images."""
# Where sites give each job a directory on the node's own disk.
JOB_DIRECTORY_VARIABLES = ("SLURM_TMPDIR", "PBS_JOBFS", "LOCAL_SCRATCH", "L_SCRATCH_JOB")
SYSTEM_TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp")
# The magic number and, at offset 40, the bytes in use.
_SUPERBLOCK = struct.Struct("<4s36xQ")


def contents_of(record: EnvRecord, build: Path) -> Path:
    """Return the directory in which a build's programs see its packages."""
    return build / MOUNT if record.packed else build


def is_cut_off(image: Path) -> bool:
    """Tell whether an image is missing, is none, or is shorter than its own header says."""
    try:
        with image.open("rb", buffering=0) as file:
            magic, size = _SUPERBLOCK.unpack(file.read(_SUPERBLOCK.size))
        return bool(magic != b"hsqs" or image.stat().st_size < size)
    except (OSError, struct.error):
        return True


def extract(record: EnvRecord, patterns: Iterable[str], target: Path, *, literal: bool) -> None:
    """Copy some paths of a packed environment into a directory. Wildcards work unless `literal`."""
    listing = target.with_name(f"{target.name}.list")
    listing.write_text("".join(f"{each}\n" for each in patterns), encoding="utf-8")
    options = ["-quiet", "-no-progress", "-no-xattrs", "-force", "-mem", "128M"]
    if literal:
        options.append("-no-wildcards")
    unsquashfs, image = record.path / TOOLS / "bin/unsquashfs", record.path / IMAGE
    program = unsquashfs if unsquashfs.exists() else "unsquashfs"
    outcome = process.ask([program, *options, "-dest", target, "-ef", listing, image], HOUR)
    if outcome.status:
        hint = f"Restore it first: envkit repair {record.name}"
        raise EnvkitError(f"Cannot read the image of {record.name}.", hint, outcome.tail(3))
