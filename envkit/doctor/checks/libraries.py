"""Each CUDA library, loaded by the environment's Python under its activation."""

import os
from collections.abc import Iterator

from envkit.doctor.finding import Case, Finding
from envkit.envs.entering import rebuild_command
from envkit.envs.libraries import Library, load_libraries
from envkit.envs.record import EnvRecord


def check(case: Case) -> Iterator[Finding]:
    if not case.record or not case.record.entry.is_gpu:
        return
    if not case.inside:
        yield Finding("library", "skip", "CUDA libraries were not loaded: the Python does not run")
        return
    libraries = load_libraries(case.record.entry, case.inside)
    for library in libraries:
        yield _finding(library, case.record, [each.name for each in libraries if each.error])


def _finding(library: Library, record: EnvRecord, broken: list[str]) -> Finding:
    identity = f"library.{library.name}"
    fix = rebuild_command(record)
    if library.error:
        # The loader's message starts with the file that it could not find.
        cause = library.error.split(":")[0]
        if cause != library.name and cause in broken:
            return Finding(identity, "skip", f"{library.name} needs {cause}", library.error)
        verb = "does not load" if ".so" in library.name else "is not usable, and XLA needs it"
        return Finding(identity, "fail", f"{library.name} {verb}", library.error, fix)
    assert library.path
    if not library.belongs_to(record.path):
        summary = f"{library.name} {library.version} comes from outside the environment"
        return Finding(identity, "warn", summary, library.path, fix)
    if not library.is_under(record.path):
        return Finding(identity, "pass", f"{library.name} {library.version}", library.path)
    inner = os.path.relpath(library.path, os.path.realpath(record.path))
    return Finding(identity, "pass", f"{library.name} {library.version}", str(record.path / inner))
