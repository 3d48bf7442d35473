"""Check that each CUDA library loads in the environment's Python, as in the framework."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.packages import needs_xla
from envkit.diagnosis.finding import Finding, Fix, Status
from envkit.doctor.context import CheckContext
from envkit.doctor.loader import loader_directories, other_copies
from envkit.envs.record import EnvRecord
from envkit.inspection.cuda_libraries import Library
from envkit.inspection.python import InstalledPython
from envkit.sites.modules import loaded_owner

# The dynamic loader's words for the libraries that cuDNN opens without a version.
UNVERSIONED = ("libcuda.so: cannot open", "libnvrtc.so: cannot open")


def check(context: CheckContext) -> Iterator[Finding]:
    if not context.entry or not context.entry.is_gpu:
        return
    if not context.runner or not context.python or context.failed("files"):
        yield Finding(
            "library", "skip", "CUDA libraries were not loaded: the environment is damaged"
        )
        return
    broken = [each.name for each in context.libraries if each.error]
    for library in context.libraries:
        finding_id = f"library.{library.name}"
        needed = "the driver" if library.needs_driver else _broken_dependency(library, broken)
        if needed:
            yield Finding(finding_id, "skip", f"{library.name} needs {needed}", library.error or "")
        elif library.error and "libz.so" in library.error:
            summary = f"{library.name} does not load, as zlib is missing"
            yield Finding.from_cause(
                finding_id, "fail", "cudnn-zlib-missing", library.error, summary=summary
            )
        elif library.error and library.error.startswith(UNVERSIONED):
            # Each part that depends on this one fails with the same words.
            first = next(each for each in context.libraries if each.error == library.error)
            if first is library:
                yield _unversioned(library, context)
            else:
                yield Finding(finding_id, "skip", f"{library.name} needs {first.name}")
        elif context.record:
            yield _own(library, context.record, context.remedy)
        else:
            yield _foreign(library, context, context.entry, context.python)


def _broken_dependency(library: Library, broken: list[str]) -> str | None:
    """Return the other broken library that keeps this one from loading, if there is one."""
    if not library.error:
        return None
    # The loader's message starts with the file that it could not find.
    not_found = library.error.split(":")[0]
    main = next((name for name in broken if name.startswith("libcudnn.so")), None)
    if library.name.startswith("libcudnn_") and main:
        return main
    return not_found if not_found != library.name and not_found in broken else None


def _unversioned(library: Library, context: CheckContext) -> Finding:
    finding_id, cause = f"library.{library.name}", "cudnn-needs-unversioned-library"
    fix = context.remedy if context.record else None
    return Finding.from_cause(finding_id, "fail", cause, library.error or "", fix=fix)


def _own(library: Library, record: EnvRecord, fix: Fix) -> Finding:
    finding_id = f"library.{library.name}"
    if library.error:
        verb = "does not load" if ".so" in library.name else "is not usable, and XLA needs it"
        return Finding(finding_id, "fail", f"{library.name} {verb}", library.error, fix)
    assert library.path
    if not library.is_own:
        summary = f"{library.name} {library.version} comes from outside the environment"
        return Finding(finding_id, "warn", summary, library.path, fix)
    path = library.path
    if library.is_under(record.path):
        path = str(record.path / os.path.relpath(path, os.path.realpath(record.path)))
    return Finding(finding_id, "pass", f"{library.name} {library.version}", path)


def _foreign(
    library: Library, context: CheckContext, entry: Entry, python: InstalledPython
) -> Finding:
    name, finding_id = library.name, f"library.{library.name}"
    if not library.error:
        return Finding(finding_id, "pass", f"{name} {library.version}", library.path or "")
    if ".so" not in name:
        status: Status = "fail" if needs_xla(entry) and name == "libdevice" else "warn"
        return Finding.from_cause(finding_id, status, f"{name}-missing", library.error)
    directories = loader_directories(entry, python)
    copies = [directory / name for directory in directories if (directory / name).exists()]
    if len({copy.resolve() for copy in copies}) > 1:
        summary = f"A wrong {name} shadows another, in {copies[-1].parent}"
        return Finding(finding_id, "fail", summary, library.error, _take_off_path(copies[0].parent))
    if library.is_too_old:
        cause = "cudnn-older-than-compiled"
        return Finding.from_cause(finding_id, "fail", cause, library.error, fix=context.remedy)
    if copies or library.path:
        return Finding(finding_id, "fail", f"{name} does not load", library.error, context.remedy)
    if hidden := [
        directory for directory in python.library_directories if (directory / name).exists()
    ]:
        summary = f"{name} is in the environment, but not on the loader's path"
        rest = '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
        fix = Fix(f"export LD_LIBRARY_PATH={shlex.quote(str(hidden[0]))}{rest}")
        return Finding(
            finding_id, "fail", summary, str(hidden[0] / name), fix, "cuda-library-missing"
        )
    assert entry.code
    wanted = f"cuDNN {entry.code.cudnn}" if "cudnn" in name else f"CUDA {entry.code.cuda}"
    fix = Fix(f"Load a module with {wanted}. Or: {context.remedy.text}")
    if others := other_copies(name, directories):
        summary = f"{name} is missing: the one here is of another version than {wanted}'s"
        return Finding(
            finding_id, "fail", summary, str(others[0]), fix, "cuda-library-wrong-version"
        )
    return Finding(
        finding_id, "fail", f"{name} is missing", library.error, fix, "cuda-library-missing"
    )


def _take_off_path(directory: Path) -> Fix:
    if module := loaded_owner(str(directory), "LD_LIBRARY_PATH"):
        return Fix(f"module unload {module}")
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    kept = [each for each in entries if Path(each) != directory]
    return Fix(f"export LD_LIBRARY_PATH={shlex.quote(':'.join(kept))}")
