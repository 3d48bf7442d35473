"""What a framework's own files say that it needs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from envkit.binaries.library import LibraryFacts
from envkit.compat.versions import numbers, series


@dataclass(frozen=True)
class BuildFacts:
    package: str
    version: str
    glibc: str | None
    cuda: str | None
    cudnn: str | None
    """The least that the wheel asks for, or else only the major version."""
    native: tuple[int, ...]
    ptx: tuple[int, ...]
    mostly_ptx: tuple[int, ...]
    sonames: tuple[str, ...]
    needs_driver_to_import: bool
    cuda_extra: tuple[str, ...]


def cuda_wheels_of(site_packages: Path, package: str) -> list[str]:
    """The requirements by which an installed package brings its CUDA."""
    found = distributions(name=package, path=[str(site_packages)])
    return [line for each in found for line in each.requires or () if line.startswith("nvidia")]


def least_version(package: str, requirements: Iterable[str], parts: int = 3) -> str | None:
    pattern = rf"(?m)^{package}[^;]*?[>=]=\s*(\d+(\.\d+){{1,{parts - 1}}})"
    found = re.search(pattern, "\n".join(requirements).replace("_", "-"))
    return found[1] if found else None


def facts_of(
    package: str,
    version: str,
    libraries: Sequence[LibraryFacts],
    cuda: str | None,
    sonames: Sequence[str],
    cuda_wheels: Sequence[str],
) -> BuildFacts:
    """`cuda_wheels` are the requirements that bring its CUDA. Without GPU code, it needs none."""
    native = sum((library.native for library in libraries), Counter[int]())
    ptx = sum((library.ptx for library in libraries), Counter[int]())
    most = max((*native.values(), *ptx.values()), default=0)
    major = next((s.partition(".so.")[2] for s in sonames if s.startswith("libcudnn.so")), None)
    return BuildFacts(
        package=package,
        version=version,
        glibc=max((each.glibc for each in libraries if each.glibc), key=numbers, default=None),
        cuda=series(cuda) if cuda and native else None,
        cudnn=(least_version("nvidia-cudnn", cuda_wheels) if native else None) or major,
        native=tuple(sorted(native)),
        ptx=tuple(sorted(ptx)),
        mostly_ptx=tuple(each for each in sorted(native) if native[each] < most / 2),
        sonames=tuple(sonames) if native else (),
        needs_driver_to_import=any("libcuda.so.1" in each.needed for each in libraries),
        cuda_extra=tuple(line.split(";")[0].strip() for line in cuda_wheels) if native else (),
    )
