"""Delete an environment."""

import os
from pathlib import Path

from envkit.activation.modulefile import is_published, module_link
from envkit.builder.prefix_lock import locked_prefix
from envkit.doctor.remote.submit import cancel_all
from envkit.envs.home_copies import records_directory
from envkit.envs.record import LOCK, RECORD, EnvRecord, read_record
from envkit.errors import EnvkitError, UsageError
from envkit.progress import Progress
from envkit.sites.storage import require_writable
from envkit.system.files import is_mine


def remove(record: EnvRecord, progress: Progress) -> bool:
    """Cancel the doctor's jobs for an environment, and delete it and its saved record.

    Return False if something that envkit did not make was at its path, and only the record went.
    """
    cancel_all(record)
    directory = records_directory() / record.name
    is_saved = _is_saved_copy(directory, record)
    if is_saved:
        require_writable(directory, "Run it where your home is writable, usually the login node.")
    is_gone = remove_files(record, progress)
    if is_saved:
        for name in (RECORD, LOCK):
            (directory / name).unlink(missing_ok=True)
        if not any(directory.iterdir()):
            directory.rmdir()
    return is_gone


def remove_files(record: EnvRecord, progress: Progress) -> bool:
    """Delete an environment's link, builds and modulefile. Return False if it is not envkit's."""
    if not os.path.lexists(record.path):
        return True
    if not record.layout.build_of(record.name):
        progress.warn(f"{record.path} is no longer the link that envkit made; it was left alone.")
        return False
    if not is_mine(record.path):
        raise EnvkitError(f"{record.path} belongs to another user.", "Ask them to remove it.")
    with locked_prefix(record.layout, progress):
        if build := record.layout.build_of(record.name):
            record.layout.mark_disposable(build)
            record.path.unlink()
        record.layout.release_retired(record.name)
        if is_published(record):
            module_link(record).unlink()
    return True


def _is_saved_copy(directory: Path, record: EnvRecord) -> bool:
    """Tell whether the record in the home is this environment's, and not another's of its name."""
    try:
        return read_record(directory).path == record.path
    except UsageError:
        return directory.is_dir()
