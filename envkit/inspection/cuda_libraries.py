"""Load each CUDA library of an environment, and find XLA's tools. None of it needs a GPU."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.activation.runner import EnvRunner
from envkit.binaries.library import read_library
from envkit.compat.entry import Entry, GpuCode, Stack
from envkit.compat.packages import uses_xla
from envkit.compat.versions import DOTTED, numbers
from envkit.envs.cuda_home import LIBDEVICE, PTXAS, cuda_home
from envkit.system.caps import address_space_cap, caps_advice
from envkit.system.probe import ProbeRunner

# Gigabytes of libraries, on a file system that may be cold and shared.
LOAD_SECONDS = 600
# cuDNN 8 passes on the loader's own message before it aborts.
_CUDNN_ABORT = re.compile(r"Could not load library libcudnn\S+ Error: (.+)")
_UNMAPPED = "failed to map segment"


@dataclass(frozen=True)
class Library:
    """Tells what came of loading one CUDA library, or of checking one of XLA's tools."""

    name: str
    path: str | None = None
    version: str | None = None
    error: str | None = None
    needs_driver: bool = False
    """Whether it is there but links to a driver that this node lacks, as parts of cuDNN 9.28 do."""
    is_too_old: bool = False
    """Whether it is a cuDNN that loads, but is older than the framework was compiled against."""
    is_own: bool = False
    """Whether it is the environment's own file, or a module's that the environment links to."""

    def is_under(self, root: Path) -> bool:
        """Tell whether it was loaded from under a directory."""
        return self.path is not None and Path(self.path).is_relative_to(os.path.realpath(root))


def load_libraries(entry: Entry, runner: EnvRunner) -> list[Library]:
    """Load an entry's CUDA libraries in its environment, and check XLA's tools."""
    if not entry.code or not entry.stack:
        return []
    libraries = load_by_soname(entry.libraries, entry.code, runner.probe)
    home = cuda_home(runner.contents)
    # An old toolkit from a site's modules may have neither of XLA's tools.
    if entry.stack.ptxas:
        libraries.append(check_ptxas(home / PTXAS, runner))
    if entry.stack.ptxas or (entry.stack.is_installable and uses_xla(entry)):
        libraries.append(check_libdevice(home / LIBDEVICE, runner))
    return [replace(each, is_own=_is_own(each, runner)) for each in libraries]


def _is_own(library: Library, runner: EnvRunner) -> bool:
    if library.path is None or library.is_under(runner.contents):
        return library.path is not None
    place = {"ptxas": PTXAS, "libdevice": LIBDEVICE}.get(library.name, f"lib64/{library.name}")
    return library.path == runner.real_path(cuda_home(runner.contents) / place)


def load_by_soname(
    sonames: Sequence[str], code: GpuCode, probe: ProbeRunner, directories: Sequence[str] = ()
) -> list[Library]:
    """Load libraries in a probe. `directories` are searched before the loader's own."""
    return [_diagnose(each, code.cudnn) for each in _load(list(sonames), probe, directories)]


def stack_as_loaded(expected: Stack, libraries: Sequence[Library]) -> Stack:
    """Correct a stack by the versions of loaded libraries, and the GPU code in their cuDNN."""

    def version_of(name_start: str) -> str | None:
        found = (each.version or "" for each in libraries if each.name.startswith(name_start))
        return next((version for version in found if re.match(DOTTED, version)), None)

    cudnn = [Path(each.path) for each in libraries if each.path and "cudnn" in each.name]
    native = [set(code) for path in cudnn if (code := read_library(path).native)]
    common = tuple(sorted(set.intersection(*native))) if native else ()
    return structs.replace(
        expected,
        cuda=version_of("libcudart.so") or expected.cuda,
        cudnn=version_of("libcudnn.so") or expected.cudnn,
        cudnn_native=common or expected.cudnn_native,
    )


def _load(sonames: list[str], probe: ProbeRunner, directories: Sequence[str]) -> Iterator[Library]:
    """Load each library in turn, in as few processes as they fit in."""
    while sonames:
        report = probe(
            "libraries_probe.py", {"sonames": sonames, "folders": directories}, LOAD_SECONDS
        )
        answers = report.all("library")
        # Under `ulimit -v` they may not all fit in one process, so a new one takes the rest.
        unmapped = [n for n, each in enumerate(answers) if n and _UNMAPPED in each.get("error", "")]
        if unmapped:
            answers = answers[: unmapped[0]]
        for each in answers:
            yield Library(each["soname"], each.get("path"), each.get("version"), each.get("error"))
        sonames = sonames[len(answers) :]
        if unmapped or not sonames:
            continue
        # A cut-off file kills the process that maps it. Blame that one, and go on with the rest.
        culprits = 1 if report.first("loading") and not report.outcome.timed_out else len(sonames)
        if aborted := _CUDNN_ABORT.search(report.outcome.output):
            yield Library(sonames[0], error=aborted[1])
            sonames = sonames[1:]
            continue
        ending = f"the process that loaded it {report.outcome.ending}. {report.outcome.tail(2)}"
        yield from (Library(soname, error=ending.strip()) for soname in sonames[:culprits])
        sonames = sonames[culprits:]


def _diagnose(library: Library, compiled_cudnn: str) -> Library:
    """Explain the loader's error, or add one for a cuDNN that is too old.

    TensorFlow takes the same major version of cuDNN, at an equal or higher minor.
    """
    if (library.error or "").startswith("libcuda.so.1: cannot open"):
        return Library(library.name, needs_driver=True)
    if _UNMAPPED in (library.error or "") and address_space_cap():
        return Library(library.name, error=f"{library.error}. {caps_advice()}")
    version = library.version or ""
    is_cudnn = library.name.startswith("libcudnn.so") and re.match(DOTTED, version)
    if is_cudnn and numbers(version)[:2] < numbers(compiled_cudnn)[:2]:
        error = f"it is cuDNN {version}, and the build was compiled against {compiled_cudnn}"
        return Library(
            library.name, library.path, version, f"{library.path}: {error}", is_too_old=True
        )
    return library


def check_ptxas(path: Path, runner: EnvRunner) -> Library:
    """Run ptxas for its version."""
    outcome = runner.run([path, "--version"], timeout=60)
    version = re.search(r"\bV([0-9.]+)", outcome.output)
    if outcome.status or not version:
        return Library("ptxas", error=outcome.tail(2) or f"{path} {outcome.ending}")
    return Library("ptxas", runner.real_path(path), version[1])


def check_libdevice(path: Path, runner: EnvRunner) -> Library:
    """Check that libdevice is there, and is LLVM bitcode."""
    # Only the environment's own programs see into an image.
    outcome = runner.run(["od", "-An", "-N4", "-tx1", path], timeout=60)
    if outcome.status:
        return Library("libdevice", error=outcome.tail(1).removeprefix("od: "))
    if outcome.tail(1).strip() not in ("42 43 c0 de", "de c0 17 0b"):
        return Library("libdevice", error=f"{path} is not LLVM bitcode")
    return Library("libdevice", runner.real_path(path), "10")
