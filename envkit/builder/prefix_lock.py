"""Take sole use of a prefix, for whatever changes it."""

import contextlib
from collections.abc import Iterator

from envkit.envs.prefix import Prefix, disposable_marker
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.sites.storage import require_writable
from envkit.system.files import remove_tree
from envkit.system.mutex import exclusive


def require_writable_prefix(prefix: Prefix, hint: str) -> None:
    """Raise unless the user can write to each directory that building needs."""
    for directory in (prefix.envs, prefix.builds, prefix.cache):
        require_writable(directory, hint)


@contextlib.contextmanager
def locked_prefix(prefix: Prefix, progress: Progress) -> Iterator[Workspace]:
    """Lock a prefix, and yield a workspace for installers.

    Before and after, delete the builds that failed, were killed, were replaced or were removed.
    """

    def sweep() -> None:
        for build in prefix.disposable_builds():
            # NFS keeps files that a running job has open. The next sweep gets them.
            with contextlib.suppress(OSError):
                if not prefix.is_in_use(build):
                    remove_tree(build)
                disposable_marker(build).unlink()
        with contextlib.suppress(OSError):
            remove_tree(prefix.temporary)

    prefix.builds.mkdir(parents=True, exist_ok=True)
    waiting = f"Waiting for another envkit that is working in {prefix.root}"
    with exclusive(prefix.mutex, lambda: progress.say(waiting)):
        sweep()
        # The files that installers are given may hold credentials.
        prefix.temporary.mkdir(0o700, parents=True, exist_ok=True)
        try:
            yield Workspace(prefix.cache, prefix.temporary)
        finally:
            sweep()
