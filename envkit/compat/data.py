"""Locate the matrices and locks that ship with envkit."""

from importlib import import_module
from pathlib import Path


def shipped(package: str) -> Path:
    """Return the directory of `matrices` or `lockfiles`.

    They are beside the code in a checkout, and inside it in a wheel.
    """
    return Path(import_module(f"envkit.{package}").__path__[0])
