"""Summarise what a framework's libraries and metadata say that it needs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from envkit.binaries.library import LibraryFacts
from envkit.compat.versions import numbers, series


@dataclass(frozen=True)
class WheelFacts:
    """Describe the glibc, CUDA and GPUs that a framework's wheel was compiled for."""

    package: str
    version: str
    glibc: str | None
    cuda: str | None
    cudnn: str | None
    """The minimum that the wheel requires, or else only the major version."""
    native: tuple[int, ...]
    ptx: tuple[int, ...]
    mostly_ptx: tuple[int, ...]
    sonames: tuple[str, ...]
    needs_driver_to_import: bool
    cuda_extra: tuple[str, ...]


BuildFacts = WheelFacts


def cuda_wheels_of(site_packages: Path, package: str) -> list[str]:
    """List an installed package's requirements on NVIDIA's wheels."""
    found = distributions(name=package, path=[str(site_packages)])
    return [line for each in found for line in each.requires or () if line.startswith("nvidia")]


def min_version(package: str, requirements: Iterable[str], parts: int = 3) -> str | None:
    """Find the lower bound that the requirements put on a package, cut to `parts` numbers."""
    pattern = rf"(?m)^{package}[^;]*?[>=]=\s*(\d+(\.\d+){{1,{parts - 1}}})"
    found = re.search(pattern, "\n".join(requirements).replace("_", "-"))
    return found[1] if found else None


def summarize_libraries(
    package: str,
    version: str,
    libraries: Sequence[LibraryFacts],
    cuda: str | None,
    sonames: Sequence[str],
    cuda_wheels: Sequence[str],
) -> WheelFacts:
    """Combine the facts of a wheel's core libraries.

    `cuda_wheels` are its requirements on NVIDIA's wheels. Without GPU code, it needs no CUDA.
    """
    native = sum((library.native for library in libraries), Counter[int]())
    ptx = sum((library.ptx for library in libraries), Counter[int]())
    largest_count = max((*native.values(), *ptx.values()), default=0)
    cudnn_majors = (name.partition(".so.")[2] for name in sonames if name.startswith("libcudnn.so"))
    cudnn_major = next(cudnn_majors, None)
    if not native:
        cuda, sonames, cuda_wheels = None, (), ()
    return WheelFacts(
        package=package,
        version=version,
        glibc=max((each.glibc for each in libraries if each.glibc), key=numbers, default=None),
        cuda=series(cuda) if cuda else None,
        cudnn=min_version("nvidia-cudnn", cuda_wheels) or cudnn_major,
        native=tuple(sorted(native)),
        ptx=tuple(sorted(ptx)),
        mostly_ptx=tuple(each for each in sorted(native) if native[each] < largest_count / 2),
        sonames=tuple(sonames),
        needs_driver_to_import=any("libcuda.so.1" in each.needed for each in libraries),
        cuda_extra=tuple(line.split(";")[0].strip() for line in cuda_wheels),
    )
