"""Add an exact release to the matrix: from the shipped metadata, or else from the index."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.platforms import X86
from envkit.compat.releases import derive, is_shipped, known_releases, model_for
from envkit.compat.versions import numbers, series
from envkit.errors import UsageError
from envkit.registries.workspace import Workspace
from envkit.releases.metadata import describe_release

# Planning must not hang on a node without a network.
_IMPATIENT = {"UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": "20"}


@contextlib.contextmanager
def lookup_workspace() -> Iterator[Workspace]:
    """Yield a workspace for reading metadata, of which nothing is kept."""
    with tempfile.TemporaryDirectory(prefix="envkit-") as temporary:
        yield Workspace(Path(temporary, "cache"), Path(temporary), build_variables=_IMPATIENT)


def with_named_release(matrix: Matrix, entry_name: str | None) -> Matrix:
    """Derive the release that a name like `torch-2.5.0-gpu` means, unless it is an entry."""
    name, version = matrix.parse_name(entry_name or "")
    if version.count(".") < 2:
        return matrix
    if any((each.series_name, each.version) == (name, version) for each in matrix.entries):
        return matrix
    family = name.replace(f"-{series(version)}-", "-", 1)
    if matrix.platform != X86:
        # The table of releases is for x86-64. Another series may have no CUDA at all here.
        matrix.candidates(name)
    model = model_for(matrix, family, version)
    if model is None:
        return matrix
    entry = find_release(model, version)
    if entry is None:
        raise no_such_release(matrix, model, version)
    return matrix.with_entry(structs.replace(entry, name=entry.exact_name))


def find_release(model: Entry, version: str) -> Entry | None:
    """Derive a release of a model's family, or return None if it has no build.

    The index is asked only about what may have been published after this envkit.
    """
    known = known_releases(model.family) if is_shipped(model) else {}
    release = known.get(version)
    if release is None and _may_be_new(version, list(known)):
        with lookup_workspace() as workspace:
            release = describe_release(model, version, workspace)
    return derive(model, version, release) if release else None


def nearest_release(model: Entry, version: str) -> str | None:
    """Return the first known release after a version, or else the last before it."""
    known = list(known_releases(model.family))
    later = (each for each in known if numbers(each) > numbers(version))
    return next(later, known[-1] if known else None)


def no_such_release(matrix: Matrix, model: Entry, version: str) -> UsageError:
    """Make the error for a release of which the index has no build, and name the nearest."""
    nearest = nearest_release(model, version) or model.version
    name = model.family.replace("-", f"-{nearest}-", 1)
    hint = f"The nearest is {name}."
    cpu_family = model.family.replace("-gpu", "-cpu")
    if model.is_gpu and matrix.family(cpu_family) and version in known_releases(cpu_family):
        hint += f" For the CPU alone there is {cpu_family.replace('-', f'-{version}-', 1)}."
    build = "GPU build" if model.is_gpu else "build"
    return UsageError(
        f"The package index has no {build} of {model.framework.title} {version} for Linux.", hint
    )


def _may_be_new(version: str, known: list[str]) -> bool:
    """Tell whether a version is later than all known ones, or than all of the two newest series."""
    if not known:
        return True
    maintained = list(dict.fromkeys(map(series, known)))[-2:]
    rivals = [each for each in known if series(each) == series(version)]
    if series(version) not in maintained:
        rivals = known
    return numbers(version) > max(map(numbers, rivals))
