"""Make a lock for an entry."""

from collections.abc import Mapping, Sequence

from envkit.compat.build import Build
from envkit.locks.lock import FORMAT_VERSION, Lock, inputs_digest
from envkit.locks.resolve_conda import resolve_conda
from envkit.locks.resolve_pypi import PypiResolver
from envkit.registries.workspace import Workspace


def resolve(
    build: Build,
    python: str,
    requested: Sequence[str],
    workspace: Workspace,
    *,
    base: Lock | None,
) -> Lock:
    """The versions in `base` are kept wherever they still fit."""
    inputs = inputs_digest(build)
    resolver = PypiResolver(build, python, workspace)
    pypi = resolver.environment(requested, base.pypi if base else ())
    has_sources = any(package.is_source for package in pypi)
    same_conda = base and base.inputs == inputs and base.python == python
    return Lock(
        version=FORMAT_VERSION,
        entry=build.name,
        python=python,
        inputs=inputs,
        requested=tuple(requested),
        conda=base.conda if base and same_conda else resolve_conda(build, python, workspace),
        pypi=pypi,
        build_tools=resolver.build_tools(base.build_tools if base else ()) if has_sources else (),
    )


def resolve_overlay(
    build: Build, requested: Sequence[str], provided: Mapping[str, str], workspace: Workspace
) -> Lock:
    """Only what a module's Python lacks. `provided` has the name and version of what it has."""
    resolver = PypiResolver(build, build.python, workspace)
    pypi = resolver.overlay(requested, provided) if requested else ()
    return Lock(
        version=FORMAT_VERSION,
        entry=build.name,
        python=build.python,
        inputs=inputs_digest(build),
        requested=tuple(requested),
        conda=(),
        pypi=pypi,
        build_tools=resolver.build_tools(()) if any(each.is_source for each in pypi) else (),
    )
