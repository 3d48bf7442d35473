"""Ask the NVIDIA driver for its version and GPUs."""

import ctypes
import json
import re
import sys
from typing import Any, Dict, Optional

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


def report(event: str, **fields: object) -> None:
    print("@envkit " + json.dumps(dict(fields, event=event)), flush=True)


class DriverError(Exception):
    """A call to the driver failed."""

    def __init__(self, cuda: ctypes.CDLL, function: str, code: int) -> None:
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(name))
        self.function, self.code, self.name = function, code, (name.value or b"unnamed").decode()
        super().__init__(f"{function} returned {code} ({self.name})")


def call(cuda: ctypes.CDLL, function: str, *arguments: object) -> None:
    code = getattr(cuda, function)(*arguments)
    if code:
        raise DriverError(cuda, function, code)


def mapped_path() -> str:
    with open("/proc/self/maps", errors="replace") as maps:
        paths = [line.split(None, 5)[-1].strip() for line in maps if "/libcuda.so" in line]
    return paths[0] if paths else "libcuda.so.1"


def driver_version(path: str) -> Optional[str]:
    """The library's file is named after its version; where it is not, NVML knows."""
    text = ctypes.create_string_buffer(96)
    named = re.search(r"\.so\.(\d{3}(\.\d+)+)$", path)
    if named:
        return named.group(1)
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlSystemGetDriverVersion(text, len(text))
    except (OSError, AttributeError):
        return None
    told = re.match(r"\d+(\.\d+)+", text.value.decode(errors="replace"))
    return told.group(0) if told else None


def free_memory(cuda: ctypes.CDLL, device: ctypes.c_int) -> Optional[int]:
    """Make a context, as only that shows a GPU to be taken or faulty, and give it back at once."""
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
    major, minor = ctypes.c_int(), ctypes.c_int()
    # This older call is deprecated, but it is the one that TensorFlow 1 and early 2 make.
    if hasattr(cuda, "cuDeviceComputeCapability"):
        call(cuda, "cuDeviceComputeCapability", ctypes.byref(major), ctypes.byref(minor), device)
    else:
        call(cuda, "cuDeviceGetAttribute", ctypes.byref(major), CAPABILITY_MAJOR, device)
        call(cuda, "cuDeviceGetAttribute", ctypes.byref(minor), CAPABILITY_MINOR, device)
    return major.value * 10 + minor.value


def report_device(cuda: ctypes.CDLL, index: int, try_it: bool) -> None:
    """Report what the GPU tells. An error is this GPU's alone, so that it hides no other."""
    device, name, memory = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
    facts: Dict[str, Any] = {"name": "unknown", "architecture": 0, "memory": 0}
    try:
        call(cuda, "cuDeviceGet", ctypes.byref(device), index)
        call(cuda, "cuDeviceGetName", name, len(name), device)
        facts["name"] = name.value.decode(errors="replace")
        facts["architecture"] = architecture_of(cuda, device)
        call(cuda, "cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        facts["memory"] = memory.value
        if try_it:
            facts["free"] = free_memory(cuda, device)
    except DriverError as error:
        facts.update(refusal=error.code, error=str(error))
    report("device", **facts)


def main() -> None:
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
