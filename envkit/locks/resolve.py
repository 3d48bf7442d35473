"""Make a lock for an entry."""

from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.locks.lock import CondaPackage, Lock, PypiPackage, inputs_digest, version_for
from envkit.locks.resolve_conda import resolve_conda
from envkit.locks.resolve_pypi import PypiResolver
from envkit.registries.workspace import Workspace


def resolve(entry: Entry, workspace: Workspace, *, base: Lock | None) -> Lock:
    """Resolve an entry's own lock, keeping the versions in `base` wherever they still fit."""
    resolver = PypiResolver(entry, entry.python, workspace, base.pypi if base else ())
    conda = conda_half(entry, entry.python, workspace, base)
    return lock_of(resolver, (), conda, resolver.environment(()), base)


def conda_half(
    entry: Entry, python: str, workspace: Workspace, base: Lock | None
) -> tuple[CondaPackage, ...]:
    """Return the conda packages of `base` if it is current, and otherwise solve them."""
    if base and base.inputs == inputs_digest(entry) and base.python == python:
        return base.conda
    return resolve_conda(entry, python, workspace)


def _require_one_cudnn(resolver: PypiResolver, pypi: Sequence[PypiPackage]) -> None:
    """Raise if there are two cuDNN wheels: those for different CUDAs write the same files."""
    copies = [each.pin for each in pypi if each.name.startswith("nvidia-cudnn-cu")]
    if len(copies) > 1:
        raise EnvkitError(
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
    return Lock(
        version=version_for(pypi),
        entry=resolver.entry.name,
        python=resolver.python,
        inputs=inputs_digest(resolver.entry),
        requested=tuple(requested),
        conda=conda,
        pypi=pypi,
        build_tools=build_tools,
    )
