"""Find the site's modules that give an entry its CUDA and cuDNN."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import structs

from envkit.compat.entry import Entry, GpuCode, Stack
from envkit.compat.versions import is_older, series
from envkit.envs.cuda_home import LIBDEVICE, PTXAS
from envkit.errors import EnvkitError
from envkit.inspection.cuda_libraries import Library, load_by_soname, stack_as_loaded
from envkit.sites.module_names import cuda_candidates, cudnn_candidates, is_cuda, is_cudnn
from envkit.sites.modules import Loaded, ModuleSystem, NotLoadedError
from envkit.system import process
from envkit.system.own_python import library_directories, probe_here

MAX_TRIALS = 12
MAX_LISTED = 30
_LIBRARY_SUBDIRECTORIES = (
    "lib64",
    "lib",
    "extras/CUPTI/lib64",
    "targets/x86_64-linux/lib",
    "targets/sbsa-linux/lib",
    "cuda/lib64",
)
# CUDA's own, which load each other late; never the driver's.
_COMPANION = re.compile(r"lib(?!cuda\.so|nvidia-)(cu|nv|nccl)[\w-]*\.so\.[0-9]")


@dataclass(frozen=True)
class ModuleCuda:
    """Holds modules whose CUDA libraries were all seen to load."""

    loaded: Loaded
    stack: Stack
    files: dict[str, Path]
    """The modules' files, by their place in the environment's CUDA directory."""


@dataclass
class CudaSearch:
    """Tries a site's CUDA and cuDNN modules for an entry, by loading their libraries."""

    entry: Entry
    code: GpuCode
    stack: Stack
    system: ModuleSystem
    named: Loaded
    """The modules that the user named."""
    more_directories: Sequence[Path] = ()
    rejections: dict[str, str] = field(default_factory=dict)
    """Why each module that was tried does not fit."""

    def fits(self) -> Iterator[ModuleCuda]:
        """Yield the sets of modules that fit, best first. Those the user named always stay."""
        is_named = bool(self.named.names)
        if is_named and (found := self._confirm(self.named, is_named=True)):
            yield found
            return
        has_cuda = any(map(is_cuda, self.named.names))
        has_cudnn = any(map(is_cudnn, self.named.names))
        for cuda in [self.named] if has_cuda else self._cuda_modules():
            if missing := self._missing(cuda, self._toolkit):
                self._reject(cuda, f"has no {', '.join(missing)}")
            elif has_cudnn or not self._missing(cuda, self.entry.libraries):
                if found := self._confirm(cuda, is_named=has_cuda):
                    yield found
            else:
                yield from self._with_cudnn(cuda, is_named=has_cuda)
        # Some sites hide CUDA behind the cuDNN module that loads it.
        if not has_cuda and not has_cudnn and not self.rejections:
            yield from self._with_cudnn(self.named, is_named=False)

    def failure(self) -> EnvkitError:
        """Return the error that says what was needed, and why each module would not do."""
        names = [n for n in self.system.everything(self.named) if is_cuda(n) or is_cudnn(n)]
        shown = ", ".join(names[:MAX_LISTED])
        if len(names) > MAX_LISTED:
            shown += " and more"
        lines = [
            f"Needed: CUDA {self.code.cuda}, and cuDNN {series(self.code.cudnn)} or a later "
            f"{self.code.cudnn.split('.')[0]}.x ({', '.join(self.code.sonames)})",
            f"Here: {shown or 'no module that is named like CUDA or cuDNN'}",
            *(f"{modules} {reason}" for modules, reason in self.rejections.items()),
        ]
        bundled = ""
        if self.stack.is_installable:
            bundled = "Use --cuda bundled, and envkit brings its own. "
        return EnvkitError(
            f"No modules here give {self.entry.name} its CUDA libraries.",
            f"{bundled}If yours are named otherwise, give each with --module. "
            "`envkit matrix --cuda VERSION` lists the entries for another CUDA.",
            "\n".join(lines),
        )

    @cached_property
    def _toolkit(self) -> list[str]:
        return [name for name in self.code.sonames if not re.match("lib(cudnn|nccl|nvshmem)", name)]

    @cached_property
    def _on_system(self) -> dict[str, Path]:
        """Find the libraries that the loader has without any module."""
        loaded = self._load_libraries(self.entry.libraries, [])
        return {each.name: Path(each.path) for each in loaded if each.path}

    def _cuda_modules(self) -> Iterator[Loaded]:
        tried: list[str] = []
        # The hierarchy is slow to read, so it comes second.
        for listing in (self.system.available, self.system.everything):
            names = [
                n for n in cuda_candidates(listing(self.named), self.code.cuda) if n not in tried
            ]
            tried += names
            for name in names[:MAX_TRIALS]:
                if loaded := self._load_module(self.named, name):
                    yield loaded

    def _with_cudnn(self, cuda: Loaded, *, is_named: bool) -> Iterator[ModuleCuda]:
        runtime = self._files(cuda).get(self.code.sonames[0])
        version = runtime and re.search(r"\.so\.([0-9]+\.[0-9]+)", os.path.realpath(runtime))
        tried: list[str] = []
        for listing in (self.system.available, self.system.everything):
            wanted = (self.code.cudnn, version[1] if version else self.code.cuda)
            names = [n for n in cudnn_candidates(listing(cuda), *wanted) if n not in tried]
            tried += names
            for name in names[:MAX_TRIALS]:
                both = self._load_module(cuda, name)
                if both and (found := self._confirm(both, is_named=is_named)):
                    yield found
        if not tried and cuda.names:
            self._reject(cuda, "fits, but no cuDNN module goes with it")

    def _load_module(self, loaded: Loaded, name: str) -> Loaded | None:
        try:
            more = self.system.load_more(loaded, name)
        except NotLoadedError as error:
            self.rejections[name] = f"does not load: {' '.join(error.detail.split())[:160]}"
            return None
        if replaced := [each for each in self.named.names if each not in more.names]:
            self.rejections[name] = f"would replace {replaced[0]}"
            return None
        return more

    def _confirm(self, loaded: Loaded, *, is_named: bool) -> ModuleCuda | None:
        """Load the libraries of a set of modules. Note the reason if that fails."""
        sonames = [*self.code.sonames, *(n for n in self.stack.libraries if "cudnn" in n)]
        if missing := self._missing(loaded, sonames):
            self._reject(loaded, f"has no {', '.join(missing)}")
            return None
        files = self._files(loaded)
        late = tuple(soname for soname in self.stack.libraries if soname in files)
        libraries = self._load_libraries([*self.code.sonames, *late], self._directories(loaded))
        if broken := next((each for each in libraries if each.error), None):
            self._reject(loaded, f"does not load {broken.name}: {broken.error}")
            return None
        bare = structs.replace(self.stack, libraries=late, conda=(), conda_alone=())
        stack = stack_as_loaded(bare, libraries)
        if not is_named and is_older(series(stack.cuda), self.code.cuda):
            self._reject(loaded, f"is CUDA {stack.cuda}, older than the build's")
            return None
        places = {f"lib64/{name}": path for name, path in files.items()}
        return _with_tools(ModuleCuda(loaded, stack, places), self._directories(loaded))

    def _reject(self, loaded: Loaded, reason: str) -> None:
        own = [name for name in loaded.names if is_cuda(name) or is_cudnn(name)]
        self.rejections[" + ".join(own or loaded.names)] = reason

    def _missing(self, loaded: Loaded, sonames: Sequence[str]) -> list[str]:
        files = self._files(loaded)
        return [soname for soname in sonames if soname not in files]

    def _files(self, loaded: Loaded) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for directory in self._directories(loaded):
            for name in os.listdir(directory):
                is_wanted = name in self.entry.libraries or _COMPANION.match(name)
                if is_wanted and name not in files and os.path.exists(directory / name):
                    files[name] = directory / name
        return self._on_system | files

    def _directories(self, loaded: Loaded) -> list[Path]:
        """List where the modules may keep libraries.

        Some sites' modules set CUDA_HOME or the linker's path, and not the loader's.
        """
        listed = [
            Path(each) for each in loaded.added("LD_LIBRARY_PATH") + loaded.added("LIBRARY_PATH")
        ]
        values = [loaded.variables[name] for name in loaded.changed]
        roots = [Path(value) for value in values if value.startswith("/") and ":" not in value]
        roots += [Path(each).parent for each in loaded.added("PATH")]
        guessed = [root / inner for root in roots for inner in _LIBRARY_SUBDIRECTORIES]
        return [
            directory
            for directory in dict.fromkeys([*listed, *guessed, *self.more_directories])
            if directory.name != "stubs"
            and os.path.isdir(directory)
            and os.access(directory, os.R_OK)
        ]

    def _load_libraries(self, sonames: Sequence[str], directories: Sequence[Path]) -> list[Library]:
        path = os.pathsep.join([*map(str, directories), *library_directories()])
        return load_by_soname(sonames, self.code, probe_here({"LD_LIBRARY_PATH": path}))


def _with_tools(found: ModuleCuda, directories: Sequence[Path]) -> ModuleCuda:
    """Add XLA's tools and the driver's stub, where the modules have them."""

    def first(*places: str) -> Path | None:
        paths = (directory / place for directory in directories for place in places)
        return next((Path(os.path.normpath(p)) for p in paths if os.path.isfile(p)), None)

    stub, ptxas = first("stubs/libcuda.so"), first(f"../{PTXAS}")
    libdevice = first(f"../{LIBDEVICE}", Path(LIBDEVICE).name)
    output = process.ask([ptxas, "--version"], 60).output if ptxas else ""
    version = re.search(r"\bV([0-9]+\.[0-9]+)", output)
    stack = structs.replace(found.stack, driver_stub=str(stub) if stub else None)
    if ptxas and libdevice and version:
        stack = structs.replace(stack, ptxas=version[1], wheels=())
        return ModuleCuda(found.loaded, stack, found.files | {PTXAS: ptxas, LIBDEVICE: libdevice})
    # The compiler's wheel is small, and has both.
    wheels = tuple(wheel for wheel in stack.wheels if "nvcc" in wheel)
    files = dict(found.files)
    if libdevice:
        files[LIBDEVICE] = libdevice
    return ModuleCuda(found.loaded, structs.replace(stack, wheels=wheels), files)
