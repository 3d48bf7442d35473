"""Read an installed PyTorch's facts from its files."""

import re
from dataclasses import replace
from pathlib import Path

from envkit.binaries.facts import BuildFacts, cuda_wheels_of, facts_of
from envkit.binaries.library import read_library

# Old wheels carry their own copies, with a hash in the name.
_CUDA_LIBRARY = re.compile(r"lib(cu(?!da\.so)|nccl|nvrtc|nvshmem|nvJitLink)[\w-]*\.so")


def core_files(site_packages: Path) -> list[Path]:
    """Before 1.5 it is all in one."""
    return sorted(filter(Path.exists, site_packages.glob("torch/lib/libtorch*.so")))


def read_directory(site_packages: Path, package: str, version: str) -> BuildFacts | None:
    if not (files := core_files(site_packages)):
        return None
    # NVSHMEM serves only several GPUs at once.
    libraries = [read_library(file) for file in files if "nvshmem" not in file.name]
    told = site_packages / "torch/version.py"
    text = told.read_text(errors="replace") if told.exists() else ""
    cuda = re.search(r"(?m)^cuda\b[^=]*= '([0-9.]+)'", text)
    sonames = sorted(
        {name for each in libraries for name in each.needed if _CUDA_LIBRARY.match(name)}
    )
    wheels = cuda_wheels_of(site_packages, package)
    facts = facts_of(package, version, libraries, cuda[1] if cuda else None, sonames, wheels)
    # Libraries that are linked into it have code for GPUs that its own kernels lack.
    kept = tuple(each for each in facts.native if each not in facts.mostly_ptx)
    return replace(facts, native=kept, mostly_ptx=())
