"""Each CUDA library, loaded by the environment's Python as the framework would load it."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.packages import needs_xla
from envkit.diagnosis.finding import Finding, Status, because
from envkit.diagnosis.rules import causes, fix_for
from envkit.doctor.context import CheckContext
from envkit.doctor.loader import loader_directories, other_copies
from envkit.envs.record import EnvRecord
from envkit.inspection.cuda_libraries import Library
from envkit.inspection.python import InstalledPython
from envkit.sites.modules import loaded_owner

UNVERSIONED = ("libcuda.so: cannot open", "libnvrtc.so: cannot open")


def check(context: CheckContext) -> Iterator[Finding]:
    if not context.build or not context.build.is_gpu:
        return
    if not context.runner or not context.python or context.failed("files"):
        yield Finding(
            "library", "skip", "CUDA libraries were not loaded: the environment is damaged"
        )
        return
    broken = [each.name for each in context.libraries if each.error]
    for library in context.libraries:
        identity = f"library.{library.name}"
        if cause := "the driver" if library.needs_driver else _needed(library, broken):
            yield Finding(identity, "skip", f"{library.name} needs {cause}", library.error or "")
        elif library.error and "libz.so" in library.error:
            summary = f"{library.name} does not load, as zlib is missing"
            yield Finding(identity, "fail", summary, library.error, fix_for("cudnn-zlib-missing"))
        elif library.error and library.error.startswith(UNVERSIONED):
            # Each part that depends on this one fails with the same words.
            first = next(each for each in context.libraries if each.error == library.error)
            if first is library:
                yield _unversioned(library, context)
            else:
                yield Finding(identity, "skip", f"{library.name} needs {first.name}")
        elif context.record:
            yield _own(library, context.record, context.remedy)
        else:
            yield _foreign(library, context, context.build, context.python)


def _needed(library: Library, broken: list[str]) -> str | None:
    """The other library whose fault this one's is."""
    if not library.error:
        return None
    # The loader's message starts with the file that it could not find.
    cause = library.error.split(":")[0]
    main = next((name for name in broken if name.startswith("libcudnn.so")), None)
    if library.name.startswith("libcudnn_") and main:
        return main
    return cause if cause != library.name and cause in broken else None


def _unversioned(library: Library, context: CheckContext) -> Finding:
    identity, cause = f"library.{library.name}", "cudnn-needs-unversioned-library"
    finding = because(identity, "fail", cause, library.error or "")
    return replace(finding, fix=context.remedy) if context.record else finding


def _own(library: Library, record: EnvRecord, fix: str) -> Finding:
    identity = f"library.{library.name}"
    if library.error:
        verb = "does not load" if ".so" in library.name else "is not usable, and XLA needs it"
        return Finding(identity, "fail", f"{library.name} {verb}", library.error, fix)
    assert library.path
    if not library.belongs_to(record.path):
        summary = f"{library.name} {library.version} comes from outside the environment"
        return Finding(identity, "warn", summary, library.path, fix)
    path = library.path
    if library.is_under(record.path):
        path = str(record.path / os.path.relpath(path, os.path.realpath(record.path)))
    return Finding(identity, "pass", f"{library.name} {library.version}", path)


def _foreign(
    library: Library, context: CheckContext, entry: Entry, python: InstalledPython
) -> Finding:
    name, identity = library.name, f"library.{library.name}"
    if not library.error:
        return Finding(identity, "pass", f"{name} {library.version}", library.path or "")
    if ".so" not in name:
        status: Status = "fail" if needs_xla(entry) and name == "libdevice" else "warn"
        return because(identity, status, f"{name}-missing", library.error)
    directories = loader_directories(entry, python)
    copies = [directory / name for directory in directories if (directory / name).exists()]
    if len({copy.resolve() for copy in copies}) > 1:
        summary = f"A wrong {name} shadows another, in {copies[-1].parent}"
        return Finding(identity, "fail", summary, library.error, _without(copies[0].parent))
    if copies or library.path:
        is_old = "compiled against" in library.error
        summary = (
            causes()["cudnn-older-than-compiled"].summary if is_old else f"{name} does not load"
        )
        return Finding(identity, "fail", summary, library.error, context.remedy)
    if hidden := [
        directory for directory in python.library_directories if (directory / name).exists()
    ]:
        summary = f"{name} is in the environment, but not on the loader's path"
        rest = '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
        fix = f"export LD_LIBRARY_PATH={shlex.quote(str(hidden[0]))}{rest}"
        return Finding(identity, "fail", summary, str(hidden[0] / name), fix)
    assert entry.code
    wanted = f"cuDNN {entry.code.cudnn}" if "cudnn" in name else f"CUDA {entry.code.cuda}"
    fix = f"Load a module with {wanted}. Or: {context.remedy}"
    if others := other_copies(name, directories):
        summary = f"{name} is missing: the one here is of another version than {wanted}'s"
        return Finding(identity, "fail", summary, str(others[0]), fix)
    return Finding(identity, "fail", f"{name} is missing", library.error, fix)


def _without(directory: Path) -> str:
    module = loaded_owner(str(directory), "LD_LIBRARY_PATH")
    kept = [
        each for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if Path(each) != directory
    ]
    return (
        f"module unload {module}"
        if module
        else f"export LD_LIBRARY_PATH={shlex.quote(':'.join(kept))}"
    )
