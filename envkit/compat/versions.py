"""Dotted numbers: drivers, CUDA, cuDNN, glibc."""

import re

from envkit.errors import UsageError

DOTTED = r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def is_older(version: str, other: str) -> bool:
    """Compare as far as both are spelled out: driver `535` is not older than `535.54.03`."""
    mine, theirs = numbers(version), numbers(other)
    shared = min(len(mine), len(theirs))
    return mine[:shared] < theirs[:shared]


def agree(version: str, other: str) -> bool:
    return not is_older(version, other) and not is_older(other, version)


def series(version: str) -> str:
    return ".".join(version.split(".")[:2])


def release_in(version: str) -> str:
    """Without what follows its numbers, as in 2.4.0rc1 or 2.7.1+cu126."""
    return re.split(r"[^0-9.]", version)[0].rstrip(".")


def parse_version(typed: str, what: str, example: str) -> str:
    version = re.sub(rf"^({what.lower()}|v|r)[ /-]?|\.x$", "", typed.strip().lower())
    if not re.match(DOTTED, version):
        raise UsageError(f"{typed!r} is not a {what} version.", f"Write it like {example}.")
    return version


def parse_driver(typed: str) -> str:
    version = parse_version(typed, "driver", "535.54.03 or 535")
    if numbers(version)[0] < 100:
        raise UsageError(
            f"{typed!r} looks like a CUDA version, not a driver version.",
            "Give the number after 'Driver Version' in nvidia-smi, like 535.54.03.",
        )
    return version
