"""Tell CUDA's and cuDNN's modules by their names. Names order the trials; loading decides."""

import re
from collections.abc import Iterable

from envkit.compat.versions import numbers

_VERSION = r"[0-9]+(?:\.[0-9]+)*"
# The package is the first part of the name that says so. Parts before it are a site's categories.
_CATEGORY = (
    r"(?:(?:libs?|apps?|tools?|devel|compilers?|system|numlib|nvidia|gpu|core|\w*libs)[/-])*"
)
_CUDA = re.compile(
    rf"{_CATEGORY}(?:nv)?cuda[-_]?(?:core|toolkit)?(?:[-_/]?(?:toolkit/)?v?({_VERSION})|/|$)"
)
_CUDNN = re.compile(rf"{_CATEGORY}(?:cuda[0-9.]*[/-])?(?:lib)?cudnn(?![a-z])")
_FOR_CUDA = re.compile(rf"cu(?:da)?[-_/]?({_VERSION})")


def is_cudnn(name: str) -> bool:
    return bool(_CUDNN.match(name.lower()))


def is_cuda(name: str) -> bool:
    return bool(_CUDA.match(name.lower())) and not is_cudnn(name)


def cuda_version(name: str) -> tuple[int, ...]:
    """Empty if the name does not say."""
    match = _CUDA.match(name.lower())
    return _as_cuda(match[1]) if match and match[1] else ()


def cuda_candidates(names: Iterable[str], compiled: str) -> list[str]:
    """Those of the same major version, the nearest minor first, then those with no version."""
    major, minor = (*numbers(compiled), 0)[:2]

    def order(name: str) -> tuple[object, ...]:
        version = (*cuda_version(name), 99, 99)
        is_part = re.search(r"/(blas|fft|nsight|profiler)/", name.lower())
        return bool(is_part), version[1] < minor, version[:2], [-part for part in version[2:]]

    fitting = (n for n in names if is_cuda(n) and cuda_version(n)[:1] in ((), (major,)))
    return sorted(fitting, key=order)


def cudnn_candidates(names: Iterable[str], compiled: str, cuda: str) -> list[str]:
    """Those that may be of the same major version: made for this CUDA first, then the newest."""
    major = numbers(compiled)[0]
    ranked = []
    for name in filter(is_cudnn, names):
        text = re.sub(r"x86[_-]64|x64|(gcc|intel)\w*-[0-9.]+|-(?=\w*[a-z])\w{7}$", "", name.lower())
        tagged = [_as_cuda(each) for each in _FOR_CUDA.findall(text)]
        versions = [numbers(each) for each in re.findall(_VERSION, _FOR_CUDA.sub(" ", text))]
        own = max((each for each in versions if each[0] == major), default=(), key=len)
        made_for = tagged or [
            each for each in versions if each[0] != major and each[0] in range(8, 20)
        ]
        same_major = [each for each in made_for if each[0] == numbers(cuda)[0]]
        if (own or not versions) and (same_major or not tagged):
            is_exact = any(each[:2] == numbers(cuda)[:2] for each in same_major)
            ranked.append(((is_exact, bool(same_major) or not made_for, own), name))
    return [name for _, name in sorted(ranked, reverse=True)]


def _as_cuda(version: str) -> tuple[int, ...]:
    """`112` is 11.2, and `90` is 9.0."""
    parts = numbers(version)
    return divmod(parts[0], 10) if len(parts) == 1 and parts[0] >= 50 else parts
