"""Make a lock for an entry."""

from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.locks.lock import (
    CondaPackage,
    Lock,
    PypiPackage,
    inputs_digest,
    is_current,
    with_oldest_version,
)
from envkit.locks.names import conda_name, name_of
from envkit.locks.resolve_conda import resolve_conda
from envkit.locks.resolve_pypi import PypiResolver
from envkit.registries.workspace import Workspace


class SharedCudaError(EnvkitError):
    """Says that two frameworks each need CUDA libraries of their own."""


def resolve(entry: Entry, workspace: Workspace, *, base: Lock | None) -> Lock:
    """Resolve an entry's own lock, keeping the versions in `base` wherever they still fit."""
    conda = base.conda if base and is_current(base, entry, entry.python) else None
    if conda is None:
        pins = [pin.requirement for pin in entry.pins if entry.conda_build]
        conda = resolve_conda(entry, entry.python, workspace, constraints=pins)
    # Nothing is installed here, so conda's names must stand for those of the Python packages.
    from_conda = {
        name_of(package.name): package.version
        for package in conda
        if package.role == "extra" and "python" in map(conda_name, package.depends)
    }
    preferred = base.pypi if base else ()
    resolver = PypiResolver(entry, entry.python, workspace, preferred, from_conda=from_conda)
    return lock_of(resolver, (), conda, resolver.environment(()), base)


def _require_one_cudnn(resolver: PypiResolver, pypi: Sequence[PypiPackage]) -> None:
    """Raise if there are two cuDNN wheels: those for different CUDAs write the same files."""
    copies = [each.pin for each in pypi if each.name.startswith("nvidia-cudnn-cu")]
    if len(copies) > 1:
        raise SharedCudaError(
            f"{resolver.entry.title} and another framework cannot share CUDA libraries: "
            f"{' and '.join(copies)} would overwrite each other.",
            "Give each an environment of its own, as from: envkit create torch-gpu",
        )


def lock_of(
    resolver: PypiResolver,
    requested: Sequence[str],
    conda: tuple[CondaPackage, ...],
    pypi: tuple[PypiPackage, ...],
    base: Lock | None,
) -> Lock:
    """Join resolved conda and PyPI packages into a lock, with any build tools that they need."""
    _require_one_cudnn(resolver, pypi)
    build_tools: tuple[PypiPackage, ...] = ()
    if any(package.is_source for package in pypi):
        build_tools = resolver.build_tools(base.build_tools if base else ())
    lock = Lock(
        version=1,
        entry=resolver.entry.name,
        python=resolver.python,
        inputs=inputs_digest(resolver.entry),
        requested=tuple(requested),
        conda=conda,
        pypi=pypi,
        build_tools=build_tools,
        platform=resolver.entry.platform,
    )
    return with_oldest_version(lock)
