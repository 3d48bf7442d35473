"""Recognise CUDA's and cuDNN's modules by their names.

A name only decides the order in which modules are tried. Loading one decides whether it fits.
"""

import re
from collections.abc import Iterable

from envkit.compat.versions import numbers

_VERSION = r"[0-9]+(?:\.[0-9]+)*"
# The package is the first part of the name that says so. Parts before it are a site's categories.
_CATEGORY = (
    r"(?:(?:libs?|apps?|tools?|devel|compilers?|system|numlib|nvidia|gpu|core|\w*libs)[/-])*"
)
# Cray puts the version of NVIDIA's HPC SDK first, as in cudatoolkit/23.9_12.2.
_SDK = r"(?:[23][0-9]\.[0-9]+_)?"
_CUDA = re.compile(
    rf"{_CATEGORY}(?:nv)?cuda[-_]?(?:core|toolkit)?(?:-standalone)?"
    rf"(?:[-_/]?(?:toolkit/)?v?{_SDK}({_VERSION})|/|$)"
)
_CUDNN = re.compile(rf"{_CATEGORY}(?:cuda[0-9.]*[/-])?(?:lib)?cudnn(?![a-z])")
_FOR_CUDA = re.compile(rf"cu(?:da)?[-_/]?({_VERSION})")


def is_cudnn(name: str) -> bool:
    """Tell whether a module's name is that of a cuDNN."""
    return bool(_CUDNN.match(name.lower()))


def is_cuda(name: str) -> bool:
    """Tell whether a module's name is that of a CUDA toolkit."""
    return bool(_CUDA.match(name.lower())) and not is_cudnn(name)


def cuda_version(name: str) -> tuple[int, ...]:
    """Return the version in a CUDA module's name, or an empty tuple if it has none."""
    match = _CUDA.match(name.lower())
    return _parse_cuda_version(match[1]) if match and match[1] else ()


def cuda_candidates(names: Iterable[str], compiled: str) -> list[str]:
    """List the CUDA modules of the right major version: nearest minor first, unversioned last."""
    major, minor = (*numbers(compiled), 0)[:2]

    def order(name: str) -> tuple[object, ...]:
        version = (*cuda_version(name), 99, 99)
        is_component = re.search(r"/(blas|fft|nsight|profiler)/", name.lower())
        return bool(is_component), version[1] < minor, version[:2], [-part for part in version[2:]]

    fitting = (n for n in names if is_cuda(n) and cuda_version(n)[:1] in ((), (major,)))
    return sorted(fitting, key=order)


def cudnn_candidates(names: Iterable[str], compiled: str, cuda: str) -> list[str]:
    """List the cuDNN modules that may have the right major version, best first.

    Those that are made for this CUDA come first, then the newest.
    """
    ranks = {name: _cudnn_rank(name, compiled, cuda) for name in filter(is_cudnn, names)}
    ranked = [(rank, name) for name, rank in ranks.items() if rank]
    return [name for _, name in sorted(ranked, reverse=True)]


def _cudnn_rank(name: str, compiled: str, cuda: str) -> tuple[bool, bool, tuple[int, ...]] | None:
    """Rank a cuDNN module, or return None if its name says that it does not fit."""
    major, wanted_cuda = numbers(compiled)[0], numbers(cuda)
    # An architecture, a compiler or Spack's hash would pass for a version.
    text = re.sub(r"x86[_-]64|x64|(gcc|intel)\w*-[0-9.]+|-(?=\w*[a-z])\w{7}$", "", name.lower())
    tagged_cudas = [_parse_cuda_version(each) for each in _FOR_CUDA.findall(text)]
    versions = [numbers(each) for each in re.findall(_VERSION, _FOR_CUDA.sub(" ", text))]
    cudnn = max((each for each in versions if each[0] == major), default=(), key=len)
    cudas = tagged_cudas or [v for v in versions if v[0] != major and v[0] in range(8, 20)]
    same_major = [each for each in cudas if each[0] == wanted_cuda[0]]
    if (versions and not cudnn) or (tagged_cudas and not same_major):
        return None
    has_same_minor = any(each[:2] == wanted_cuda[:2] for each in same_major)
    return has_same_minor, bool(same_major) or not cudas, cudnn


def _parse_cuda_version(version: str) -> tuple[int, ...]:
    """Parse a version that may lack its dot: `112` is 11.2, and `90` is 9.0."""
    parts = numbers(version)
    if len(parts) == 1 and parts[0] >= 50:
        return divmod(parts[0], 10)
    return parts
