"""Make a lock for an entry."""

from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.locks.lock import CondaPackage, Lock, PypiPackage, inputs_digest, version_for
from envkit.locks.resolve_conda import resolve_conda
from envkit.locks.resolve_pypi import PypiResolver
from envkit.registries.workspace import Workspace


def resolve(entry: Entry, workspace: Workspace, *, base: Lock | None) -> Lock:
    """The versions in `base` are kept wherever they still fit."""
    resolver = PypiResolver(entry, entry.python, workspace, base.pypi if base else ())
    conda = conda_half(entry, entry.python, workspace, base)
    return lock_of(resolver, (), conda, resolver.environment(()), base)


def conda_half(
    entry: Entry, python: str, workspace: Workspace, base: Lock | None
) -> tuple[CondaPackage, ...]:
    is_current = base and base.inputs == inputs_digest(entry) and base.python == python
    return base.conda if base and is_current else resolve_conda(entry, python, workspace)


def _require_one_cudnn(resolver: PypiResolver, pypi: Sequence[PypiPackage]) -> None:
    """The wheels for different CUDAs write the same files."""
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
    _require_one_cudnn(resolver, pypi)
    has_sources = any(package.is_source for package in pypi)
    return Lock(
        version=version_for(pypi),
        entry=resolver.entry.name,
        python=resolver.python,
        inputs=inputs_digest(resolver.entry),
        requested=tuple(requested),
        conda=conda,
        pypi=pypi,
        build_tools=resolver.build_tools(base.build_tools if base else ()) if has_sources else (),
    )
