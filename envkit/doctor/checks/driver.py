"""The driver and the GPUs."""

import os
from collections.abc import Iterator

from envkit.compat.gpus import capability_text
from envkit.doctor.finding import Case, Finding, Status
from envkit.sites.allocation import gpu_grant
from envkit.sites.node import has_nvidia_kernel_module

ON_A_GPU_NODE = "envkit doctor --submit"


def check(case: Case) -> Iterator[Finding]:
    yield _driver(case)
    for index, device in enumerate(case.driver.devices):
        capability = capability_text(device.architecture)
        summary = (
            f"GPU {index}: {device.name}, capability {capability}, {device.memory / 2**30:.0f} GiB"
        )
        yield Finding(f"gpu.{index}", "pass", summary)
    if not case.driver.devices:
        yield _no_gpu(case)


def _driver(case: Case) -> Finding:
    driver = case.driver
    # A login node often has the driver's files and no card, which harms nobody.
    wants_gpu = case.record is None or case.record.entry.is_gpu
    matters = case.gpu_needed_because or (wants_gpu and has_nvidia_kernel_module())
    bad: Status = "fail" if matters else "warn"
    if driver.fault and "stubs" in (driver.path or "").split("/"):
        return Finding(
            "driver",
            bad,
            "A stub of the driver's library is in the way of the real one",
            f"{driver.path}: {driver.fault}",
            f"Take {os.path.dirname(driver.path or '')} off LD_LIBRARY_PATH.",
        )
    if driver.fault:
        evidence = f"{driver.path or 'libcuda.so.1'}: {driver.fault}"
        fix = "Send this output and the node's name to your cluster's administrators."
        return Finding("driver", bad, "The NVIDIA driver does not start", evidence, fix)
    if driver.path is None and matters and has_nvidia_kernel_module():
        return Finding(
            "driver",
            "fail",
            "The kernel has the NVIDIA driver, but its library does not load",
            "libcuda.so.1 is not on the loader's path",
            "In a container, start it with --nv. Otherwise load the site's driver module.",
        )
    if driver.path is None:
        return Finding("driver", "skip", "No NVIDIA driver on this node", "no libcuda.so.1")
    version = driver.version or "of unknown version"
    supports = f", for CUDA up to {driver.cuda}" if driver.cuda else ""
    return Finding("driver", "pass", f"NVIDIA driver {version}{supports}", driver.path)


def _no_gpu(case: Case) -> Finding:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    setting = "" if visible is None else f"CUDA_VISIBLE_DEVICES is {visible!r}."
    if case.failed("driver"):
        return Finding("gpu", "skip", "GPUs were not listed, because of the driver")
    if not case.gpu_needed_because:
        return Finding(
            "gpu", "skip", "No GPU is visible here, as is usual on a login node", setting
        )
    in_job = (
        "Leave CUDA_VISIBLE_DEVICES as the scheduler sets it. After salloc, start the command "
        "with srun. If neither applies, tell your cluster's administrators."
    )
    return Finding(
        "gpu",
        "fail",
        f"No GPU is visible, and {case.gpu_needed_because}",
        setting or ("The driver lists no device." if case.driver.path else "There is no driver."),
        in_job if gpu_grant() else ON_A_GPU_NODE,
    )
