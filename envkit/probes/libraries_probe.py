"""Load CUDA libraries by soname, as the framework would, and say where each came from."""

import ctypes
import json
import os
import sys
from typing import List, Optional

RTLD_DI_LINKMAP = 2
# Each of these takes a property number (major, minor, patch) and needs no driver.
PROPERTY_FUNCTIONS = {
    "libcublas": "cublasGetProperty",
    "libcublasLt": "cublasLtGetProperty",
    "libcudnn": "cudnnGetProperty",
    "libcufft": "cufftGetProperty",
    "libcurand": "curandGetProperty",
    "libcusolver": "cusolverGetProperty",
    "libcusparse": "cusparseGetProperty",
}


class LinkMap(ctypes.Structure):
    """Mirror the first two fields of glibc's `struct link_map`."""

    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


def report(event: str, **fields: object) -> None:
    """Print an event for envkit to read."""
    print("@envkit " + json.dumps(dict(fields, event=event)), flush=True)


def path_of(library: ctypes.CDLL) -> str:
    """Return the real path of a loaded library."""
    link_map = ctypes.POINTER(LinkMap)()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return os.path.realpath(os.fsdecode(link_map.contents.name))


def version_of(soname: str, library: ctypes.CDLL, path: str) -> str:
    """Read a library's version from its file name, or else ask the library.

    Toolkits put the whole version in the name; wheels have only the soname there.
    """
    in_name = path.rpartition(".so.")[2]
    return (
        in_name
        if in_name.count(".") >= 2
        else asked_version(soname.split(".so")[0], library) or in_name
    )


def asked_version(stem: str, library: ctypes.CDLL) -> Optional[str]:
    """Ask a library for its version, or return None if it has no function for that."""
    parts = [ctypes.c_int() for _ in range(3)]
    # cuDNN's sub-libraries answer through the main library or their own first layer.
    function = PROPERTY_FUNCTIONS.get(stem.split("_")[0])
    if function and hasattr(library, function):
        failed = [getattr(library, function)(i, ctypes.byref(p)) for i, p in enumerate(parts)]
        return None if any(failed) else ".".join(str(part.value) for part in parts)
    if stem == "libcudart" and library.cudaRuntimeGetVersion(ctypes.byref(parts[0])) == 0:
        return f"{parts[0].value // 1000}.{parts[0].value % 1000 // 10}"
    if stem in ("libnvrtc", "libnvJitLink") and hasattr(library, stem[3:] + "Version"):
        getattr(library, stem[3:] + "Version")(ctypes.byref(parts[0]), ctypes.byref(parts[1]))
        return f"{parts[0].value}.{parts[1].value}"
    if stem == "libnccl" and library.ncclGetVersion(ctypes.byref(parts[0])) == 0:
        code = parts[0].value
        return f"{code // 10000}.{code // 100 % 100}.{code % 100}"
    return None


def load(soname: str, directories: List[str]) -> ctypes.CDLL:
    """Load a library from the first of the directories that has it, or else by its soname."""
    paths = (os.path.join(directory, soname) for directory in directories)
    return ctypes.CDLL(next(filter(os.path.exists, paths), soname))


def load_through_cudnn(soname: str, directories: List[str]) -> None:
    """Have cuDNN 8 load one of its parts, as it does in a training. It aborts if it cannot.

    A part may open further libraries as it loads, and only cuDNN's own loader minds if one is
    missing. One of them is the driver, so on a node without a driver this shows nothing.
    """
    try:
        ctypes.CDLL("libcuda.so.1")
        cudnn = load("libcudnn.so.8", directories)
    except OSError:
        return
    # libcudnn_cnn_infer has cudnnCnnInferVersionCheck.
    words = soname.partition(".")[0].split("_")[1:]
    check = "cudnn{}VersionCheck".format("".join(word.title() for word in words))
    if hasattr(cudnn, check) and getattr(cudnn, check)():
        raise OSError(f"{check} failed: it is of another version than the rest of cuDNN")


def main() -> None:
    """Load each requested library, and report its path and version or its error."""
    request = json.loads(sys.argv[1])
    for soname in request["sonames"]:
        report("loading", soname=soname)
        try:
            if soname.startswith("libcudnn_") and soname.endswith(".so.8"):
                load_through_cudnn(soname, request["folders"])
            library = load(soname, request["folders"])
        except OSError as error:
            report("library", soname=soname, error=str(error))
        else:
            path = path_of(library)
            report("library", soname=soname, path=path, version=version_of(soname, library, path))
    os._exit(0)


if __name__ == "__main__":
    main()
