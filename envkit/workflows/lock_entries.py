"""Generate or check the locks of matrix entries."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.errors import EnvkitError
from envkit.locks.lock import current_lock, lock_path, require_installable, stored_lock
from envkit.locks.resolve import resolve
from envkit.registries.workspace import Workspace
from envkit.sites.node import require_supported_machine
from envkit.system.documents import as_toml
from envkit.system.outputs import OutputKind, require_replaceable, write_output

# A lock that a merge has left with conflict markers is still envkit's to write anew.
ENTRY_LOCK = OutputKind(
    "Move it away, or choose another --output.",
    start=rb'(?ms)(?=.*^entry = ").*^inputs = "[0-9a-f]{16}"',
)


@dataclass(frozen=True)
class WrittenLock:
    """Name the file that an entry's lock was written to, or would be in a dry run."""

    entry: Entry
    path: Path


def require_current_locks(matrix: Matrix, entry_names: Sequence[str]) -> None:
    """Raise an error if an entry's lock is missing or outdated. No names means every entry."""
    outdated = [entry.name for entry in _select(matrix, entry_names) if not current_lock(entry)]
    if outdated:
        hint = f"Run: envkit lock {' '.join(outdated)}"
        raise EnvkitError("Some locks are missing or outdated.", hint)


def lock_entries(
    matrix: Matrix,
    entry_names: Sequence[str],
    *,
    upgrade: bool,
    directory: Path | None,
    dry_run: bool,
) -> Iterator[WrittenLock]:
    """Resolve and write the entries' locks, and yield each as soon as it is written.

    No names means every entry, but current locks are then skipped unless `upgrade` or
    `directory` is given. Locked versions are kept where they fit, unless `upgrade` is set.
    """
    entries = _select(matrix, entry_names)
    if not (entry_names or upgrade or directory):
        entries = [entry for entry in entries if not current_lock(entry)]
    paths = [directory / e.name / lock_path(e).name if directory else lock_path(e) for e in entries]
    for path in paths:
        require_replaceable(path, ENTRY_LOCK)
    with tempfile.TemporaryDirectory(prefix="envkit-") as temporary:
        workspace = Workspace(Path(temporary, "cache"), Path(temporary))
        for entry, path in zip(entries, paths, strict=True):
            require_installable(entry)
            if not dry_run:
                require_supported_machine()
                base = None if upgrade else stored_lock(entry)
                write_output(path, as_toml(resolve(entry, workspace, base=base)), ENTRY_LOCK)
            yield WrittenLock(entry, path)


def _select(matrix: Matrix, entry_names: Sequence[str]) -> list[Entry]:
    if entry_names:
        return [matrix.candidates(entry_name)[-1] for entry_name in entry_names]
    return [entry for entry in matrix.entries if entry.is_installable]
