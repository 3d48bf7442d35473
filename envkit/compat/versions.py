"""Parse and compare the dotted versions of drivers, CUDA, cuDNN and glibc."""

import re

from envkit.errors import UsageError

DOTTED = r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$"


def numbers(version: str) -> tuple[int, ...]:
    """Split a dotted version into its numbers."""
    return tuple(int(part) for part in version.split("."))


def is_older(version: str, other: str) -> bool:
    """Compare two versions as far as both go: driver `535` is not older than `535.54.03`."""
    mine, theirs = numbers(version), numbers(other)
    shared = min(len(mine), len(theirs))
    return mine[:shared] < theirs[:shared]


def agree(version: str, other: str) -> bool:
    """Tell whether two versions are equal as far as both go, like `11` and `11.2`."""
    return not is_older(version, other) and not is_older(other, version)


def series(version: str) -> str:
    """Cut a version to `MAJOR.MINOR`."""
    return ".".join(version.split(".")[:2])


def release_in(version: str) -> str:
    """Strip a version's pre-release or local part, as in `2.4.0rc1` or `2.7.1+cu126`."""
    return re.split(r"[^0-9.]", version)[0].rstrip(".")


def parse_version(text: str, product: str, example: str) -> str:
    """Parse a version that the user gave, like `CUDA 11.x`. `example` goes into the error."""
    version = re.sub(rf"^({product.lower()}|v|r)[ /-]?|\.x$", "", text.strip().lower())
    if not re.match(DOTTED, version):
        raise UsageError(f"{text!r} is not a {product} version.", f"Write it like {example}.")
    return version


def parse_driver(text: str) -> str:
    """Parse a driver version, and reject a CUDA version given in its place."""
    version = parse_version(text, "driver", "535.54.03 or 535")
    if numbers(version)[0] < 100:
        raise UsageError(
            f"{text!r} looks like a CUDA version, not a driver version.",
            "Give the number after 'Driver Version' in nvidia-smi, like 535.54.03.",
        )
    return version
