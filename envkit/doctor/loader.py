"""Find and load a foreign environment's CUDA libraries where its framework would look."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envkit.activation.runner import EnvRunner
from envkit.binaries.library import search_paths
from envkit.binaries.readers import core_files
from envkit.compat.entry import Entry
from envkit.compat.packages import uses_xla
from envkit.envs.cuda_home import LIBDEVICE, PTXAS
from envkit.inspection.cuda_libraries import Library, check_libdevice, check_ptxas, load_by_soname
from envkit.inspection.python import InstalledPython


def loader_directories(entry: Entry, python: InstalledPython) -> list[Path]:
    """List the directories that the loader searches before the system's own, in its order."""
    found = [
        search_paths(file)
        for file in core_files(entry.framework.short, python.directories[entry.package])
    ]
    early = [directory for rpath, _ in found for directory in rpath]
    late = [directory for _, runpath in found for directory in runpath]
    # The program's RPATH serves its libraries too, unless they have a RUNPATH.
    if not late:
        early += search_paths(python.program)[0]
    listed = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    return [each for each in dict.fromkeys([*early, *listed, *late]) if os.path.isdir(each)]


def load_foreign(entry: Entry, python: InstalledPython, runner: EnvRunner) -> list[Library]:
    """Load the CUDA libraries that a training needs, and check XLA's tools."""
    assert entry.code and entry.stack
    directories = loader_directories(entry, python)
    # cuDNN finds its own parts beside it.
    parts = [soname for soname in entry.stack.libraries if "cudnn" in soname]
    # A training on one GPU goes without these.
    sonames = [s for s in entry.code.sonames if not re.match("lib(cupti|nccl|nvshmem|nvrtc)", s)]
    paths = [str(directory) for directory in directories]
    libraries = load_by_soname([*sonames, *parts], entry.code, runner.probe, paths)
    libraries = [_as_the_framework_sees(each, directories, python) for each in libraries]
    if uses_xla(entry):
        libraries += _xla_tools(python, runner)
    return libraries


def other_copies(soname: str, directories: Sequence[Path]) -> list[Path]:
    """Find the same library in any version: in each directory, the file with the shortest name."""
    stem = soname.partition(".so")[0]
    found = (
        file
        for directory in directories
        for file in sorted(directory.glob(f"{stem}.so.*"), key=lambda f: len(f.name))[:1]
    )
    return list(found)


def _as_the_framework_sees(
    library: Library, directories: list[Path], python: InstalledPython
) -> Library:
    """Count a library as missing if only ctypes finds it.

    ctypes has a conda environment's `lib` on its own path, which the framework may not.
    """
    own = Path(os.path.realpath(python.prefix / "lib"))
    if (
        library.path
        and Path(library.path).parent == own
        and own not in map(Path.resolve, directories)
    ):
        error = f"{library.name}: cannot open shared object file: No such file or directory"
        return replace(library, path=None, version=None, error=error, is_too_old=False)
    return library


def _xla_tools(python: InstalledPython, runner: EnvRunner) -> list[Library]:
    """Look for ptxas and libdevice where XLA does."""
    from_flags = re.findall(
        r"--xla_gpu_cuda_data_dir=(\"[^\"]+\"|\S+)", os.environ.get("XLA_FLAGS", "")
    )
    homes = [Path(each.strip('"')) for each in from_flags[-1:]]
    for directory in dict.fromkeys(python.directories.values()):
        homes += [directory / "nvidia/cuda_nvcc", *sorted(directory.glob("nvidia/cu[0-9]*"))]
    homes += [Path("/usr/local/cuda"), Path.cwd() / "cuda_sdk_lib"]
    on_path = shutil.which("ptxas", path=runner.variables.get("PATH"))
    programs = [home / PTXAS for home in homes]
    if on_path:
        programs.append(Path(on_path))
    ptxas = next((each for each in programs if os.path.exists(each)), None)
    files = [*(home / LIBDEVICE for home in homes), Path.cwd() / Path(LIBDEVICE).name]
    libdevice = next((each for each in files if os.path.exists(each)), None)
    nowhere = "It is not under --xla_gpu_cuda_data_dir in XLA_FLAGS, nor in /usr/local/cuda"
    return [
        check_ptxas(ptxas, runner) if ptxas else Library("ptxas", error=f"{nowhere}, nor on PATH."),
        check_libdevice(libdevice, runner)
        if libdevice
        else Library("libdevice", error=f"{nowhere}."),
    ]
