"""Write a lock for another account, and say what that needs for the local packages."""

import msgspec

from envkit.exports.context import ExportContext
from envkit.locks.local_sources import local_sources
from envkit.locks.relative_paths import with_relative_paths
from envkit.system.documents import as_toml


def lock_text(context: ExportContext) -> str:
    """Format the lock. Its local paths are relative if the file's place is known."""
    if context.path is None:
        return as_toml(context.lock).decode()
    return as_toml(with_relative_paths(msgspec.to_builtins(context.lock), context.path)).decode()


def local_packages_warning(context: ExportContext, *, is_lock: bool) -> str | None:
    """Return a warning with the remedies, if packages come from paths that others may lack."""
    names = list(local_sources(context.lock))
    if not names:
        return None
    problem = f"{', '.join(names)}: installed from a local path, which others may not have."
    without = " ".join(f"--without {name}" for name in names)
    if not is_lock:
        return f"{problem} To leave it out: {without}"
    if context.path:
        place = f"The lock has a project's path relative to {context.path}: hand over both."
    else:
        place = "With --output FILE, the lock has a project's path relative to FILE."
    return (
        f"{problem} {place} Others can name their own copy, with "
        f"`envkit create --file LOCK --with '-e DIR'`. To leave it out, here or there: {without}"
    )
