"""Find the site's modules that give a build its CUDA and cuDNN."""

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
_BESIDE = ("lib64", "lib", "extras/CUPTI/lib64", "targets/x86_64-linux/lib", "cuda/lib64")
# CUDA's own, which load each other late; never the driver's.
_COMPANION = re.compile(r"lib(?!cuda\.so|nvidia-)(cu|nv|nccl)[\w-]*\.so\.[0-9]")


@dataclass(frozen=True)
class ModuleCuda:
    loaded: Loaded
    stack: Stack
    files: dict[str, Path]
    """By their place in the environment's CUDA folder."""


@dataclass
class CudaSearch:
    entry: Entry
    code: GpuCode
    stack: Stack
    system: ModuleSystem
    base: Loaded
    more_directories: Sequence[Path] = ()
    refusals: dict[str, str] = field(default_factory=dict)

    def fits(self) -> Iterator[ModuleCuda]:
        """Best first. Modules that the user named are never replaced."""
        is_named = bool(self.base.names)
        if is_named and (found := self._confirm(self.base, is_named=True)):
            yield found
            return
        has_cuda = any(map(is_cuda, self.base.names))
        has_cudnn = any(map(is_cudnn, self.base.names))
        for cuda in [self.base] if has_cuda else self._cuda_modules():
            if lacking := self._lacking(cuda, self._toolkit):
                self._refuse(cuda, f"has no {', '.join(lacking)}")
            elif has_cudnn or not self._lacking(cuda, self.entry.libraries):
                yield from filter(None, [self._confirm(cuda, is_named=has_cuda)])
            else:
                yield from self._with_cudnn(cuda, is_named=has_cuda)
        # Some sites hide CUDA behind the cuDNN module that loads it.
        if not has_cuda and not has_cudnn and not self.refusals:
            yield from self._with_cudnn(self.base, is_named=False)

    def failure(self) -> EnvkitError:
        names = [n for n in self.system.everything(self.base) if is_cuda(n) or is_cudnn(n)]
        shown = ", ".join(names[:MAX_LISTED]) + (" and more" if names[MAX_LISTED:] else "")
        lines = [
            f"Needed: CUDA {self.code.cuda}, and cuDNN {series(self.code.cudnn)} or a later "
            f"{self.code.cudnn.split('.')[0]}.x ({', '.join(self.code.sonames)})",
            f"Here: {shown or 'no module that is named like CUDA or cuDNN'}",
            *(f"{modules} {reason}" for modules, reason in self.refusals.items()),
        ]
        bundled = "Use --cuda bundled, and envkit brings its own. " * self.stack.is_installable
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
        """What the loader finds with no module's help."""
        loaded = self._load(self.entry.libraries, [])
        return {each.name: Path(each.path) for each in loaded if each.path}

    def _cuda_modules(self) -> Iterator[Loaded]:
        tried: list[str] = []
        # The hierarchy is slow to read, so it comes second.
        for listing in (self.system.available, self.system.everything):
            names = [
                n for n in cuda_candidates(listing(self.base), self.code.cuda) if n not in tried
            ]
            tried += names
            for name in names[:MAX_TRIALS]:
                yield from filter(None, [self._try(self.base, name)])

    def _with_cudnn(self, cuda: Loaded, *, is_named: bool) -> Iterator[ModuleCuda]:
        runtime = self._files(cuda).get(self.code.sonames[0])
        version = runtime and re.search(r"\.so\.([0-9]+\.[0-9]+)", os.path.realpath(runtime))
        tried: list[str] = []
        for listing in (self.system.available, self.system.everything):
            wanted = (self.code.cudnn, version[1] if version else self.code.cuda)
            names = [n for n in cudnn_candidates(listing(cuda), *wanted) if n not in tried]
            tried += names
            for name in names[:MAX_TRIALS]:
                if both := self._try(cuda, name):
                    yield from filter(None, [self._confirm(both, is_named=is_named)])
        if not tried and cuda.names:
            self._refuse(cuda, "fits, but no cuDNN module goes with it")

    def _try(self, loaded: Loaded, name: str) -> Loaded | None:
        try:
            more = self.system.load_more(loaded, name)
        except NotLoadedError as error:
            self.refusals[name] = f"does not load: {' '.join(error.detail.split())[:160]}"
            return None
        if replaced := [each for each in self.base.names if each not in more.names]:
            self.refusals[name] = f"would replace {replaced[0]}"
            return None
        return more

    def _confirm(self, loaded: Loaded, *, is_named: bool) -> ModuleCuda | None:
        sonames = [*self.code.sonames, *(n for n in self.stack.libraries if "cudnn" in n)]
        if lacking := self._lacking(loaded, sonames):
            self._refuse(loaded, f"has no {', '.join(lacking)}")
            return None
        files = self._files(loaded)
        late = tuple(soname for soname in self.stack.libraries if soname in files)
        libraries = self._load([*self.code.sonames, *late], self._directories(loaded))
        if broken := next((each for each in libraries if each.error), None):
            self._refuse(loaded, f"does not load {broken.name}: {broken.error}")
            return None
        bare = structs.replace(self.stack, libraries=late, conda=(), conda_alone=())
        stack = stack_as_loaded(bare, libraries)
        if not is_named and is_older(series(stack.cuda), self.code.cuda):
            self._refuse(loaded, f"is CUDA {stack.cuda}, older than the build's")
            return None
        places = {f"lib64/{name}": path for name, path in files.items()}
        return _with_tools(ModuleCuda(loaded, stack, places), self._directories(loaded))

    def _refuse(self, loaded: Loaded, reason: str) -> None:
        own = [name for name in loaded.names if is_cuda(name) or is_cudnn(name)]
        self.refusals[" + ".join(own or loaded.names)] = reason

    def _lacking(self, loaded: Loaded, sonames: Sequence[str]) -> list[str]:
        files = self._files(loaded)
        return [soname for soname in sonames if soname not in files]

    def _files(self, loaded: Loaded) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for directory in self._directories(loaded):
            for name in os.listdir(directory):
                if (name in self.entry.libraries or _COMPANION.match(name)) and name not in files:
                    files |= {name: directory / name} if os.path.exists(directory / name) else {}
        return self._on_system | files

    def _directories(self, loaded: Loaded) -> list[Path]:
        """Some sites' modules set CUDA_HOME or the linker's path, and not the loader's."""
        listed = [
            Path(each) for each in loaded.added("LD_LIBRARY_PATH") + loaded.added("LIBRARY_PATH")
        ]
        values = [loaded.variables[name] for name in loaded.changed]
        roots = [Path(value) for value in values if value.startswith("/") and ":" not in value]
        roots += [Path(each).parent for each in loaded.added("PATH")]
        guessed = [root / inner for root in roots for inner in _BESIDE]
        return [
            directory
            for directory in dict.fromkeys([*listed, *guessed, *self.more_directories])
            if directory.name != "stubs"
            and os.path.isdir(directory)
            and os.access(directory, os.R_OK)
        ]

    def _load(self, sonames: Sequence[str], directories: Sequence[Path]) -> list[Library]:
        path = os.pathsep.join([*map(str, directories), *library_directories()])
        return load_by_soname(sonames, self.code, probe_here({"LD_LIBRARY_PATH": path}))


def _with_tools(found: ModuleCuda, directories: Sequence[Path]) -> ModuleCuda:
    """XLA's tools and the driver's stub, where the modules have them."""

    def first(*places: str) -> Path | None:
        paths = (directory / place for directory in directories for place in places)
        return next((Path(os.path.normpath(p)) for p in paths if os.path.isfile(p)), None)

    stub, ptxas = first("stubs/libcuda.so"), first(f"../{PTXAS}")
    libdevice = first(f"../{LIBDEVICE}", Path(LIBDEVICE).name)
    told = process.ask([ptxas, "--version"], 60).output if ptxas else ""
    version = re.search(r"\bV([0-9]+\.[0-9]+)", told)
    stack = structs.replace(found.stack, driver_stub=str(stub) if stub else None)
    if ptxas and libdevice and version:
        stack = structs.replace(stack, ptxas=version[1], wheels=())
        return ModuleCuda(found.loaded, stack, found.files | {PTXAS: ptxas, LIBDEVICE: libdevice})
    # The compiler's wheel is small, and has both.
    wheels = tuple(wheel for wheel in stack.wheels if "nvcc" in wheel)
    files = found.files | ({LIBDEVICE: libdevice} if libdevice else {})
    return ModuleCuda(found.loaded, structs.replace(stack, wheels=wheels), files)
