"""Read TensorFlow's facts from its files, installed or in a wheel."""

import email
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from email.message import Message
from pathlib import Path

from elftools.common.exceptions import ELFError

from envkit.binaries.facts import WheelFacts, summarize_libraries
from envkit.binaries.library import read_library
from envkit.compat.versions import numbers
from envkit.errors import UsageError
from envkit.system.inputs import MAX_BYTES, open_archive

MAX_UNPACKED_BYTES = 10_000_000_000
MAX_UNPACKED_FILES = 100
# Real libraries shrink to about a third.
MAX_COMPRESSION_RATIO = 50
_CORE = re.compile(
    r"(^|/)tensorflow(_core)?/(python/(_|lib_)pywrap_tensorflow_(internal|common)\.so"
    r"|libtensorflow_(framework|cc)\.so(\.[0-9])?)$"
)
_HEADER = "cuda_config.h"
_CUDA_LIBRARY = re.compile(r"lib(cudart|cublas|cublasLt|cudnn|cufft|curand|cusolver|cusparse)\.so")
# The libraries that TensorFlow opens at run time, by the macro that holds each one's version.
# Releases before 2.3 have one macro for several of them.
_OPENED = {
    "cudart": ("CUDART", "CUDA"),
    "cublas": ("CUBLAS", "CUDA_LIB"),
    "cudnn": ("CUDNN",),
    "cufft": ("CUFFT", "CUDA_LIB"),
    "cupti": ("CUPTI", "CUDA"),
    "curand": ("CURAND", "CUDA_LIB"),
    "cusolver": ("CUSOLVER", "CUDA_LIB"),
    "cusparse": ("CUSPARSE", "CUDA_LIB"),
}


def read_wheel(wheel: Path) -> WheelFacts:
    """Read the facts of a TensorFlow wheel.

    The core libraries are unpacked beside the wheel, as /tmp is often too small for them.
    """
    try:
        with (
            open_archive(wheel) as file,
            zipfile.ZipFile(file) as archive,
            tempfile.TemporaryDirectory(prefix=".envkit-", dir=wheel.parent) as temporary,
        ):
            members = [each for each in archive.infolist() if _is_wanted(each.filename)]
            _require_small(members, wheel)
            return _read_files([Path(archive.extract(each, temporary)) for each in members])
    # zipfile raises RuntimeError for encryption, and for features that it lacks.
    except (
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
        ELFError,
    ) as error:
        raise UsageError(
            f"Cannot read {wheel} as a TensorFlow wheel: {error}.",
            "Get one into a writable directory with: pip download --no-deps tensorflow==VERSION",
        ) from error


def _require_small(members: list[zipfile.ZipInfo], wheel: Path) -> None:
    """Raise if unpacking these members would take more time, memory or space than a wheel does."""
    if len(members) > MAX_UNPACKED_FILES:
        raise ValueError(f"it is past the limit of {MAX_UNPACKED_FILES} core files")
    for member in members:
        # zipfile bounds the memory for no other method.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is not compressed as wheels are")
        if member.file_size > MAX_BYTES and not _CORE.search(member.filename):
            name = member.filename.rpartition("/")[2]
            raise ValueError(f"its {name} is past the limit of {MAX_BYTES // 1_000_000} MB")
    size = sum(member.file_size for member in members)
    if size > max(MAX_BYTES, MAX_COMPRESSION_RATIO * wheel.stat().st_size):
        raise ValueError(f"it unpacks past the limit of {MAX_COMPRESSION_RATIO} times its size")
    if size > min(MAX_UNPACKED_BYTES, shutil.disk_usage(wheel.parent).free):
        raise ValueError("its libraries are over 10 GB, or over the free space beside it")


def core_files(site_packages: Path) -> list[Path]:
    """List TensorFlow's core libraries."""
    found = (
        file
        for pattern in ("*.so*", "python/*.so")
        for file in site_packages.glob(f"tensorflow*/{pattern}")
    )
    return [file for file in found if _CORE.search(str(file)) and file.exists()]


def read_directory(site_packages: Path, package: str, version: str) -> WheelFacts | None:
    """Read the installed TensorFlow's facts, or return None if it has no libraries."""
    if not (files := core_files(site_packages)):
        return None
    for pattern in ("external/local_config_cuda/**", "third_party/gpus/cuda"):
        files += site_packages.glob(f"tensorflow*/include/{pattern}/{_HEADER}")
    files += site_packages.glob(f"{package.replace('-', '_')}-*.dist-info/METADATA")
    return _read_files(files, email.message_from_string(f"Name: {package}\nVersion: {version}"))


def _is_wanted(name: str) -> bool:
    return bool(name.endswith((".dist-info/METADATA", f"/{_HEADER}")) or _CORE.search(name))


def _read_files(files: list[Path], metadata: Message | None = None) -> WheelFacts:
    # Some wheels hold the same library twice, as `.so` and `.so.1`.
    core = {file.name.split(".so")[0]: file for file in files if _CORE.search(str(file))}
    metadata_file = next((file for file in files if file.name == "METADATA"), None)
    if metadata_file:
        metadata = email.message_from_bytes(metadata_file.read_bytes())
    if not core or not metadata:
        raise ValueError("it has no TensorFlow libraries for Linux")
    libraries = [read_library(file) for file in core.values()]
    headers = b"".join(file.read_bytes() for file in files if file.name == _HEADER)
    macros = dict(re.findall(r'#define TF_(\w+)_VERSION "([0-9.]+)"', headers.decode("latin-1")))
    needed = {soname for library in libraries for soname in library.needed}
    # Up to 1.13 the libraries are linked. Later releases open them when they find a GPU.
    sonames = sorted(filter(_CUDA_LIBRARY.match, needed)) or list(_opened_sonames(macros))
    cuda = macros.get("CUDA") or dict(each.split(".so.") for each in sonames).get("libcudart")
    extra = [line for line in metadata.get_all("Requires-Dist", []) if "and-cuda" in line]
    name, version = str(metadata["Name"]).replace("_", "-"), str(metadata["Version"])
    return summarize_libraries(name, version, libraries, cuda, sonames, extra)


def _opened_sonames(macros: dict[str, str]) -> Iterator[str]:
    for library, names in _OPENED.items():
        if version := next((macros[name] for name in names if name in macros), None):
            yield f"lib{library}.so.{version}"
            if library == "cublas" and numbers(version) >= (11,):
                yield f"libcublasLt.so.{version}"
