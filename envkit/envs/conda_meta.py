"""Read the records that conda and rattler keep of installed packages, in conda-meta.

rattler has a `PrefixRecord`, but is too slow to import for the commands that need these.
"""

from pathlib import Path

import msgspec

from envkit.errors import UsageError


class _InstalledPath(msgspec.Struct, frozen=True):
    path: str = msgspec.field(name="_path")
    path_type: str = ""
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    """The hash after the prefix was written into the file."""


class _PathsData(msgspec.Struct, frozen=True):
    paths: tuple[_InstalledPath, ...]


class CondaRecord(msgspec.Struct, frozen=True):
    """Describes one installed conda package."""

    name: str = ""
    depends: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Paths relative to the prefix."""
    paths_data: _PathsData | None = None


def read_conda_record(path: Path) -> CondaRecord:
    """Read one file of conda-meta. Raise UsageError if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=CondaRecord)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise _damaged(path, str(error)) from error


def read_file_hashes(path: Path) -> dict[str, str]:
    """Return the SHA-256 of each file that a record lists, but for links and bytecode."""
    paths_data = read_conda_record(path).paths_data
    if paths_data is None:
        raise _damaged(path, "It has no paths_data.")
    return {
        each.path: digest
        for each in paths_data.paths
        if (digest := each.sha256_in_prefix or each.sha256)
        and each.path_type != "softlink"
        and not each.path.endswith(".pyc")
    }


def _damaged(path: Path, detail: str) -> UsageError:
    return UsageError(f"Cannot read {path}.", "Install that conda package again.", detail)
