"""Collect what every export format needs from an environment."""

from dataclasses import dataclass

from envkit.envs.home_copies import lock_of_record
from envkit.envs.layers import flatten_layer
from envkit.envs.pip_installed import pip_installed_packages
from envkit.envs.record import EnvRecord, with_origin
from envkit.locks.lock import CondaPackage, Lock
from envkit.progress import Progress


@dataclass(frozen=True)
class ExportContext:
    """Hold the environment that is being exported, and its lock."""

    record: EnvRecord
    """For a layer, the shared environment's record with the layer merged in."""
    lock: Lock
    progress: Progress
    named_record: EnvRecord
    """The record that the user named, which differs from `record` only for a layer."""

    @property
    def lock_with_origin(self) -> Lock:
        """Return the lock with all that `create` needs to rebuild the environment."""
        return with_origin(self.record, self.lock)

    @property
    def conda_packages(self) -> list[CondaPackage]:
        """List the conda packages that another tool should install.

        Packages that only envkit's checks use are omitted, as their dependencies clash.
        """
        stack = self.record.entry.stack
        if stack is None:
            return list(self.lock.conda)
        internal = {spec.split()[0] for spec in stack.conda_alone}
        return [package for package in self.lock.conda if package.name not in internal]

    def heading(self, *lines: str) -> str:
        """Format the comment that starts an exported file, with `lines` in its middle."""
        entry, modules = self.record.entry, self.record.modules
        comments = [f"envkit entry: {entry.name}", f"{entry.title} on Python {self.record.python}."]
        comments += lines
        if modules:
            comments.append(f"It also needs these modules: {' '.join(modules.loaded)}")
        return "".join(f"# {comment}\n" for comment in comments)


def prepare_export(record: EnvRecord, progress: Progress) -> ExportContext:
    """Load an environment's lock, and warn about what an export cannot reproduce."""
    lock = lock_of_record(record)
    if unlocked := pip_installed_packages(record, lock):
        progress.warn(
            f"What pip installed is left out ({', '.join(each.name for each in unlocked)}). "
            f"To have it, first run: envkit add {record.name} --installed"
        )
    if local := [each.name for each in lock.pypi if "file://" in (each.source or "")]:
        progress.warn(
            f"{', '.join(local)}: installed from a local path, which other machines will not have."
        )
    return ExportContext(*flatten_layer(record, lock), progress, record)
