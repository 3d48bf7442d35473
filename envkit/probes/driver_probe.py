"""Ask the NVIDIA driver for its version and GPUs."""

import ctypes
import json
import re
import sys
from typing import Any, Dict, Optional

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


def report(event: str, **fields: object) -> None:
    """Print an event for envkit to read."""
    print("@envkit " + json.dumps(dict(fields, event=event)), flush=True)


class DriverError(Exception):
    """Report that a call to the driver failed."""

    def __init__(self, cuda: ctypes.CDLL, function: str, code: int) -> None:
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(name))
        self.function, self.code, self.name = function, code, (name.value or b"unnamed").decode()
        super().__init__(f"{function} returned {code} ({self.name})")


def call(cuda: ctypes.CDLL, function: str, *arguments: object) -> None:
    """Call a function of the driver, and raise `DriverError` if it fails."""
    code = getattr(cuda, function)(*arguments)
    if code:
        raise DriverError(cuda, function, code)


def mapped_path() -> str:
    """Return the path of the libcuda that this process loaded."""
    with open("/proc/self/maps", errors="replace") as maps:
        paths = [line.split(None, 5)[-1].strip() for line in maps if "/libcuda.so" in line]
    return paths[0] if paths else "libcuda.so.1"


def driver_version(path: str) -> Optional[str]:
    """Read the driver's version from its library's file name, or else from NVML."""
    text = ctypes.create_string_buffer(96)
    in_name = re.search(r"\.so\.(\d{3}(\.\d+)+)$", path)
    if in_name:
        return in_name.group(1)
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlSystemGetDriverVersion(text, len(text))
    except (OSError, AttributeError):
        return None
    version = re.match(r"\d+(\.\d+)+", text.value.decode(errors="replace"))
    return version.group(0) if version else None


def free_memory(cuda: ctypes.CDLL, device: ctypes.c_int) -> Optional[int]:
    """Return a GPU's free memory in bytes, from a context that is destroyed at once.

    Only creating a context shows that a GPU is busy or faulty.
    """
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    if not hasattr(cuda, "cuCtxCreate_v2") or not hasattr(cuda, "cuMemGetInfo_v2"):
        return None
    call(cuda, "cuCtxCreate_v2", ctypes.byref(context), 0, device)
    try:
        call(cuda, "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    finally:
        cuda.cuCtxDestroy_v2(context)
    return free.value


def architecture_of(cuda: ctypes.CDLL, device: ctypes.c_int) -> int:
    """Return a GPU's compute capability without its dot."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    # This older call is deprecated, but it is the one that TensorFlow 1 and early 2 make.
    if hasattr(cuda, "cuDeviceComputeCapability"):
        call(cuda, "cuDeviceComputeCapability", ctypes.byref(major), ctypes.byref(minor), device)
    else:
        call(cuda, "cuDeviceGetAttribute", ctypes.byref(major), CAPABILITY_MAJOR, device)
        call(cuda, "cuDeviceGetAttribute", ctypes.byref(minor), CAPABILITY_MINOR, device)
    return major.value * 10 + minor.value


def report_device(cuda: ctypes.CDLL, index: int, with_context: bool) -> None:
    """Report one GPU. An error is reported with that GPU, so that it hides no other."""
    device, name, memory = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
    facts: Dict[str, Any] = {"name": "unknown", "architecture": 0, "memory": 0}
    try:
        call(cuda, "cuDeviceGet", ctypes.byref(device), index)
        call(cuda, "cuDeviceGetName", name, len(name), device)
        facts["name"] = name.value.decode(errors="replace")
        facts["architecture"] = architecture_of(cuda, device)
        call(cuda, "cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        facts["memory"] = memory.value
        if with_context:
            facts["free"] = free_memory(cuda, device)
    except DriverError as error:
        facts.update(refusal=error.code, error=str(error))
    report("device", **facts)


def main() -> None:
    """Report the driver, and then each GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        report("absent", error=str(error))
        return
    newest, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(newest))
    supported = f"{newest.value // 1000}.{newest.value % 1000 // 10}" if newest.value else None
    path = mapped_path()
    report("driver", path=path, version=driver_version(path), cuda=supported)
    try:
        call(cuda, "cuInit", 0)
        call(cuda, "cuDeviceGetCount", ctypes.byref(count))
    except DriverError as error:
        report("error", call=error.function, code=error.code, name=error.name)
        return
    for index in range(count.value):
        report_device(cuda, index, json.loads(sys.argv[1])["try_each"])


if __name__ == "__main__":
    main()
