"""Each framework's reader, by the framework's short name."""

from pathlib import Path
from typing import Protocol

from elftools.common.exceptions import ELFError

from envkit.binaries import jax, tensorflow, torch
from envkit.binaries.facts import BuildFacts


class Reader(Protocol):
    def core_files(self, site_packages: Path) -> list[Path]:
        """The libraries that hold its GPU code, and that load CUDA's."""

    def read_directory(
        self, site_packages: Path, package: str, version: str
    ) -> BuildFacts | None: ...


READERS: dict[str, Reader] = {"tf": tensorflow, "torch": torch, "jax": jax}


def core_files(short: str, site_packages: Path) -> list[Path]:
    return READERS[short].core_files(site_packages) if short in READERS else []


def read_build(short: str, site_packages: Path, package: str, version: str) -> BuildFacts | None:
    """None if its libraries are damaged, or not where a wheel has them."""
    try:
        reader = READERS.get(short)
        return reader.read_directory(site_packages, package, version) if reader else None
    except (ValueError, ELFError):
        return None
