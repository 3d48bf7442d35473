"""Written by envkit. `python require_gpu.py N` fails unless a job can use N GPUs.

A framework that lacks a library or a GPU only warns, and then trains on the CPU for days.
"""

import ctypes
import json
import os
import socket
import sys
from typing import Any, Optional

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
NO_DEVICE = 100


def library_fault(facts: Any) -> Optional[str]:
    if not facts["sonames"]:
        return "{} is a CPU build".format(facts["entry"])
    for soname in facts["sonames"]:
        try:
            ctypes.CDLL(soname)
        except OSError as error:
            return f"{soname} does not load ({error})"
    return None


def architecture_of(cuda: ctypes.CDLL, index: int) -> str:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGet(ctypes.byref(device), index)
    if hasattr(cuda, "cuDeviceComputeCapability"):
        cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    else:
        cuda.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    return f"{major.value}{minor.value}"


def gpu_fault(facts: Any, wanted: int) -> Optional[str]:
    """No context is made, so a GPU in exclusive mode stays free."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no GPU here: the NVIDIA driver (libcuda.so.1) is missing"
    count, newest = ctypes.c_int(), ctypes.c_int()
    code = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if code not in (0, NO_DEVICE):
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(name))
        return "the NVIDIA driver does not start ({})".format((name.value or b"?").decode())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # A process sees only one MIG slice, however many the job has.
    if count.value < (1 if "MIG" in (visible or "") else wanted):
        setting = "not set" if visible is None else repr(visible)
        return (
            f"it needs {wanted} GPU(s) and sees {count.value} (CUDA_VISIBLE_DEVICES is {setting})"
        )
    if not cuda.cuDriverGetVersion(ctypes.byref(newest)) and newest.value < facts["cuda"]:
        had, needed = (f"{v // 1000}.{v % 1000 // 10}" for v in (newest.value, facts["cuda"]))
        return f"the driver is too old: it runs CUDA up to {had}, and {needed} is needed"
    faults = [facts["fails_on"].get(architecture_of(cuda, index)) for index in range(count.value)]
    # Where the scheduler hides no GPU, the others may not be this job's.
    usable = faults.count(None) >= min(wanted, count.value)
    return None if usable else str(next(filter(None, faults))).rstrip(".")


def main() -> None:
    with open(os.path.splitext(__file__)[0] + ".json") as file:
        facts = json.load(file)
    fault = gpu_fault(facts, int(sys.argv[1])) or library_fault(facts)
    if fault:
        print(f"envkit: stopping this job on {socket.gethostname()}: {fault}.", file=sys.stderr)
        print(
            "It would have run without a GPU. `envkit doctor --submit` says more.", file=sys.stderr
        )
    sys.stderr.flush()
    os._exit(1 if fault else 0)


if __name__ == "__main__":
    main()
