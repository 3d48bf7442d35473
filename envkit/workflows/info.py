"""Gather what `envkit info` tells of an environment."""

from dataclasses import dataclass, field
from pathlib import Path

from envkit.envs.build import current_build
from envkit.envs.home_copies import lock_file_of
from envkit.envs.layers import flatten_layer
from envkit.envs.pip_changes import find_pip_changes
from envkit.envs.record import EnvRecord, installed_conda_packages
from envkit.locks.lock import read_lock


@dataclass(frozen=True)
class Contents:
    """Lists an environment's packages by name and version. A layer's include its base's."""

    lock_file: Path | None
    """None if both copies of the lock are gone, and the packages are unknown."""
    interpreter: str | None
    """The machine's Python that it runs on. None if envkit fetched one."""
    pypi: dict[str, str] = field(default_factory=dict)
    conda: dict[str, str] = field(default_factory=dict)
    from_pip: dict[str, str] = field(default_factory=dict)
    """The packages that were installed with pip, and that the lock lacks."""
    uninstalled: list[str] = field(default_factory=list)
    """The locked packages that pip has removed."""


def read_contents(record: EnvRecord) -> Contents:
    """Read an environment's lock, and compare it with what is installed."""
    lock_file = lock_file_of(record)
    if lock_file is None:
        return Contents(None, record.interpreter)
    own_lock = read_lock(lock_file)
    pip = find_pip_changes(current_build(record))
    whole, lock = flatten_layer(record, own_lock)
    return Contents(
        lock_file,
        whole.interpreter,
        pypi={each.name: each.version for each in lock.pypi},
        conda={each.name: each.version for each in installed_conda_packages(whole, lock)},
        from_pip={each.name: each.version for each in (*pip.installed, *pip.harmful)},
        uninstalled=pip.removed,
    )
