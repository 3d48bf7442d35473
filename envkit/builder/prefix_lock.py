"""Take sole use of a prefix, for whatever changes it."""

import contextlib
import errno
from collections.abc import Iterator

from envkit.builder.disposal import sweep_abandoned
from envkit.builder.staging import staging_workspace
from envkit.envs.prefix import Prefix
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.sites.storage import require_writable
from envkit.system.files import drafts_in, is_mine, remove_tree
from envkit.system.mutex import exclusive


def require_writable_prefix(prefix: Prefix, hint: str) -> None:
    """Raise unless the user can write to each directory that building needs."""
    for directory in (prefix.envs, prefix.builds, prefix.cache):
        require_writable(directory, hint)


@contextlib.contextmanager
def locked_prefix(prefix: Prefix, progress: Progress) -> Iterator[Workspace]:
    """Lock a prefix, and yield a workspace for installers.

    Before and after, delete the builds that failed or were killed.
    """
    with _lock(prefix, progress):
        _sweep(prefix, progress)
        try:
            # The files that installers are given may hold credentials.
            prefix.temporary.mkdir(0o700, parents=True, exist_ok=True)
            yield Workspace(prefix.cache, prefix.temporary)
        finally:
            _sweep(prefix, progress)


@contextlib.contextmanager
def locked_for_building(
    prefix: Prefix, progress: Progress, staging: tuple[int, int] | None
) -> Iterator[Workspace]:
    """Lock a prefix, and yield a workspace on it or, for a packed build, on temporary storage.

    `staging` is the bytes and inodes that a packed build needs there.
    """
    with contextlib.ExitStack() as stack:
        workspace = stack.enter_context(locked_prefix(prefix, progress))
        if staging:
            workspace = stack.enter_context(staging_workspace(*staging))
        yield workspace


@contextlib.contextmanager
def locked_for_deleting(prefix: Prefix, progress: Progress) -> Iterator[None]:
    """Lock a prefix to free space on it, or go on without the lock if there is no room for that.

    No other envkit is at work then: it would hold the lock already, and this one would wait.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_lock(prefix, progress))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        _sweep(prefix, progress)
        yield


def _lock(prefix: Prefix, progress: Progress) -> contextlib.AbstractContextManager[None]:
    prefix.builds.mkdir(parents=True, exist_ok=True)
    waiting = f"Waiting for another envkit that is working in {prefix.root}"
    return exclusive(prefix.mutex, lambda: progress.say(waiting))


def _sweep(prefix: Prefix, progress: Progress) -> None:
    with contextlib.suppress(OSError):
        remove_tree(prefix.temporary)
        for link in filter(is_mine, drafts_in(prefix.envs)):
            link.unlink()
    sweep_abandoned(prefix, progress)
