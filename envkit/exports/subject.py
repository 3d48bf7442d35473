"""What every export starts from."""

from dataclasses import dataclass

from envkit.envs.layers import flatten_layer
from envkit.envs.pip_installed import pip_installed_packages
from envkit.envs.record import EnvRecord, lock_of_record, with_origin
from envkit.locks.lock import CondaPackage, Lock
from envkit.progress import Progress


@dataclass(frozen=True)
class Subject:
    record: EnvRecord
    lock: Lock
    progress: Progress
    named: EnvRecord
    """`record`, unless this is a layer on it."""

    @property
    def whole_lock(self) -> Lock:
        """With all that `create` needs to make it again."""
        return with_origin(self.record, self.lock)

    @property
    def conda(self) -> list[CondaPackage]:
        """Without those that only envkit's own checks use, whose dependencies clash."""
        stack = self.record.entry.stack
        alone = {spec.split()[0] for spec in stack.conda_alone} if stack else set()
        return [package for package in self.lock.conda if package.name not in alone]

    def heading(self, *lines: str) -> str:
        entry, modules = self.record.entry, self.record.modules
        first = [f"envkit entry: {entry.name}", f"{entry.title} on Python {self.record.python}."]
        last = [f"It also needs these modules: {' '.join(modules.loaded)}"] if modules else []
        return "".join(f"# {line}\n" for line in (*first, *lines, *last))


def subject_of(record: EnvRecord, progress: Progress) -> Subject:
    lock = lock_of_record(record)
    if extra := pip_installed_packages(record, lock):
        progress.warn(
            f"What pip installed is left out ({', '.join(each.name for each in extra)}). "
            f"To have it, first run: envkit add {record.name} --installed"
        )
    if directories := [each.name for each in lock.pypi if "file://" in (each.source or "")]:
        progress.warn(
            f"{', '.join(directories)}: the path of a file or folder here, which others lack."
        )
    return Subject(*flatten_layer(record, lock), progress, record)
