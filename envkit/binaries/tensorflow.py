"""Read a TensorFlow build's facts from its files, unpacked or in a wheel."""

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

from envkit.binaries.facts import BuildFacts, facts_of
from envkit.binaries.library import read_library
from envkit.compat.versions import numbers
from envkit.errors import UsageError

MAX_UNPACKED_BYTES = 10_000_000_000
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


def read_wheel(wheel: Path) -> BuildFacts:
    """Unpacks the core libraries beside the wheel, as /tmp is often too small for them."""
    try:
        with (
            zipfile.ZipFile(wheel) as archive,
            tempfile.TemporaryDirectory(prefix=".envkit-", dir=wheel.parent) as temporary,
        ):
            members = [each for each in archive.infolist() if _is_wanted(each.filename)]
            size = sum(each.file_size for each in members)
            if size > min(MAX_UNPACKED_BYTES, shutil.disk_usage(temporary).free):
                raise ValueError("its libraries are over 10 GB, or over the free space beside it")
            return _read([Path(archive.extract(each, temporary)) for each in members])
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error, ELFError) as error:
        raise UsageError(
            f"Cannot read {wheel} as a TensorFlow wheel: {error}.",
            "Get one into a writable folder with: pip download --no-deps tensorflow==VERSION",
        ) from error


def core_files(site_packages: Path) -> list[Path]:
    found = (
        file
        for place in ("*.so*", "python/*.so")
        for file in site_packages.glob(f"tensorflow*/{place}")
    )
    return [file for file in found if _CORE.search(str(file)) and file.exists()]


def read_directory(site_packages: Path, package: str, version: str) -> BuildFacts | None:
    if not (files := core_files(site_packages)):
        return None
    for place in ("external/local_config_cuda/**", "third_party/gpus/cuda"):
        files += site_packages.glob(f"tensorflow*/include/{place}/{_HEADER}")
    files += site_packages.glob(f"{package.replace('-', '_')}-*.dist-info/METADATA")
    return _read(files, email.message_from_string(f"Name: {package}\nVersion: {version}"))


def _is_wanted(name: str) -> bool:
    return bool(name.endswith((".dist-info/METADATA", f"/{_HEADER}")) or _CORE.search(name))


def _read(files: list[Path], metadata: Message | None = None) -> BuildFacts:
    # Some wheels hold the same library twice, as `.so` and `.so.1`.
    core = {file.name.split(".so")[0]: file for file in files if _CORE.search(str(file))}
    described = next((file for file in files if file.name == "METADATA"), None)
    metadata = email.message_from_bytes(described.read_bytes()) if described else metadata
    if not core or not metadata:
        raise ValueError("it has no TensorFlow libraries for Linux")
    libraries = [read_library(file) for file in core.values()]
    headers = b"".join(file.read_bytes() for file in files if file.name == _HEADER)
    macros = dict(re.findall(r'#define TF_(\w+)_VERSION "([0-9.]+)"', headers.decode("latin-1")))
    needed = {soname for library in libraries for soname in library.needed}
    # Up to 1.13 the libraries are linked. Later releases open them when they find a GPU.
    sonames = sorted(filter(_CUDA_LIBRARY.match, needed)) or list(_opened(macros))
    cuda = macros.get("CUDA") or dict(each.split(".so.") for each in sonames).get("libcudart")
    extra = [line for line in metadata.get_all("Requires-Dist", []) if "and-cuda" in line]
    name, version = str(metadata["Name"]).replace("_", "-"), str(metadata["Version"])
    return facts_of(name, version, libraries, cuda, sonames, extra)


def _opened(macros: dict[str, str]) -> Iterator[str]:
    for library, names in _OPENED.items():
        if version := next((macros[name] for name in names if name in macros), None):
            yield f"lib{library}.so.{version}"
            if library == "cublas" and numbers(version) >= (11,):
                yield f"libcublasLt.so.{version}"
