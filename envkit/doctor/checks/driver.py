"""Check the NVIDIA driver, and each GPU that it lists."""

import os
import shlex
from collections.abc import Iterator

from envkit.compat.gpus import capability_text
from envkit.diagnosis.finding import Finding, Fix, Status
from envkit.doctor.context import CheckContext
from envkit.envs import catalog
from envkit.sites.allocation import (
    granted_gpus_variable,
    is_in_job,
    scheduler_names_gpus,
    visible_devices,
)
from envkit.sites.node import Device, is_in_container, kernel_driver, read_driver
from envkit.system.own_python import probe_here

# The driver's own numbers for its errors, from cuda.h.
OUT_OF_MEMORY, STUB = 2, 34
MISMATCH, NOT_COMPATIBLE = 803, 804
CAUSE_OF_ERROR = {
    **dict.fromkeys((46, 101), "gpu-exclusive-busy"),
    **dict.fromkeys((214, 220), "gpu-hardware-fault"),
    **dict.fromkeys((102, 801), "gpu-mode-unsupported"),
    802: "gpu-system-not-ready",
    **dict.fromkeys((MISMATCH, NOT_COMPATIBLE), "driver-kernel-dso-mismatch"),
    **dict.fromkeys(range(805, 811), "mps-unavailable"),
}
MIN_FREE_BYTES = 500_000_000


def check(context: CheckContext) -> Iterator[Finding]:
    yield _driver(context)
    if context.grant and context.grant.limits is None:
        yield Finding(
            "grant",
            "warn",
            "The job can see GPUs that it was not given, and its own cannot be told from them",
            context.grant.text,
            Fix("Set CUDA_VISIBLE_DEVICES to the job's GPUs, as your site's guide says."),
        )
    for index, device in enumerate(context.driver.devices):
        yield gpu_finding(index, device)
    if not context.driver.devices:
        yield _no_gpu(context)


def _wants_gpu(context: CheckContext) -> bool:
    return context.entry is None or context.entry.is_gpu


def _driver(context: CheckContext) -> Finding:
    driver, kernel = context.driver, kernel_driver()
    # A login node often has the driver's files and no card, which harms nobody.
    matters = context.gpu_needed_because or (_wants_gpu(context) and kernel is not None)
    status: Status = "fail" if matters else "warn"
    error_text = f"{driver.path or 'libcuda.so.1'}: {driver.fault}"
    if driver.fault and (driver.code == STUB or "stubs" in (driver.path or "").split("/")):
        fix = Fix(f"Take {os.path.dirname(driver.path or '')} off LD_LIBRARY_PATH.")
        return Finding.from_cause("driver", status, "stub-libcuda", error_text, fix=fix)
    differs = not driver.devices and kernel and driver.version and kernel != driver.version
    if driver.code in (MISMATCH, NOT_COMPATIBLE) or differs:
        versions = f"The library is {driver.version}, and the kernel module {kernel or 'another'}."
        evidence = f"{error_text}\n{versions}" if driver.fault else versions
        return Finding.from_cause("driver", status, "driver-kernel-dso-mismatch", evidence)
    if driver.fault:
        cause = CAUSE_OF_ERROR.get(driver.code or 0, "driver-broken")
        summary = "The NVIDIA driver does not start"
        return Finding.from_cause("driver", status, cause, error_text, summary=summary)
    if driver.path is None:
        return _no_library(context, matters=bool(matters), has_module=kernel is not None)
    version = driver.version or "of unknown version"
    supports = f", for CUDA up to {driver.cuda}" if driver.cuda else ""
    return Finding("driver", "pass", f"NVIDIA driver {version}{supports}", driver.path)


def _no_library(context: CheckContext, *, matters: bool, has_module: bool) -> Finding:
    if matters and has_module and is_in_container():
        return Finding.from_cause(
            "driver", "fail", "container-without-driver-libs", "no libcuda.so.1"
        )
    if matters and has_module:
        return Finding(
            "driver",
            "fail",
            "The kernel has the NVIDIA driver, but its library does not load",
            "libcuda.so.1 is not on the loader's path",
            Fix("Load the site's driver module, or ask the administrators where the library is."),
        )
    # A site that lists no grant still shows, with --require-gpu in a job, that a GPU was meant.
    is_meant = is_in_job() and context.gpu_needed_because and not _shows_no_gpu(context)
    if granted_gpus_variable(context.grant) or is_meant:
        evidence = (
            f"There is no libcuda.so.1 and no kernel module, and {context.gpu_needed_because}."
        )
        return Finding.from_cause("driver", "fail", "driver-missing", evidence)
    return Finding("driver", "skip", "No NVIDIA driver on this node", "no libcuda.so.1")


def _shows_no_gpu(context: CheckContext) -> bool:
    """Tell whether the scheduler gave this job no GPU."""
    return not granted_gpus_variable(context.grant) and (
        context.grant is not None or scheduler_names_gpus()
    )


def gpu_finding(index: int, device: Device) -> Finding:
    """Judge whether a GPU accepts a process, and has memory for it."""
    finding_id, about = f"gpu.{index}", f"GPU {index}: {device.name}"
    if device.architecture:
        about += f", capability {capability_text(device.architecture)}"
    if device.memory:
        about += f", {device.memory / 2**30:.0f} GiB"
    is_full = device.free is not None and device.free < MIN_FREE_BYTES
    if device.refusal == OUT_OF_MEMORY or is_full:
        summary = f"Another process holds nearly all the memory of GPU {index}"
        seen = device.error or f"{(device.free or 0) / 2**20:.0f} MiB free"
        fix = Fix("nvidia-smi   # shows which; end it")
        return Finding(finding_id, "fail", summary, f"{about}; {seen}", fix)
    if device.refusal:
        cause = CAUSE_OF_ERROR.get(device.refusal, "driver-broken")
        return Finding.from_cause(finding_id, "fail", cause, f"{about}; {device.error}")
    return Finding(finding_id, "pass", about)


def _no_gpu(context: CheckContext) -> Finding:
    """Say why the driver lists no GPU, and whether that is a fault here."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    setting = "" if visible is None else f"CUDA_VISIBLE_DEVICES is {visible!r}."
    if context.failed("driver"):
        return Finding("gpu", "skip", "GPUs were not listed, because of the driver")
    status: Status = "fail" if context.gpu_needed_because else "warn"
    if context.grant and not context.grant.has_gpus:
        if context.gpu_needed_because or (context.entry and context.entry.is_gpu):
            return Finding.from_cause("gpu", status, "no-gpu-allocated", context.grant.text)
        return Finding("gpu", "skip", "This job was given no GPU", context.grant.text)
    if context.grant and context.grant.limits:
        # The doctor set CUDA_VISIBLE_DEVICES itself, so the user is not to blame for it.
        summary = "The driver does not list the GPU that this job was given"
        return Finding.from_cause(
            "gpu", "fail", "driver-broken", context.grant.text, summary=summary
        )
    # Hiding every GPU on a login node is deliberate, and the scheduler does it to a CPU job.
    is_suspect = visible is not None and (context.gpu_needed_because or visible_devices())
    if (
        is_suspect
        and context.driver.path
        and (granted_gpus_variable(context.grant) or not is_in_job())
    ):
        present = read_driver(probe_here({"CUDA_VISIBLE_DEVICES": None})).devices
        if present and _wants_gpu(context):
            evidence = f"{setting} Without it, the driver lists {len(present)}."
            return Finding.from_cause("gpu", status, "cuda-visible-devices-wrong", evidence)
    if (
        is_in_job()
        and not granted_gpus_variable(context.grant)
        and (context.gpu_needed_because or (context.entry and context.entry.is_gpu))
    ):
        return Finding.from_cause("gpu", status, "no-gpu-allocated", setting)
    if not context.gpu_needed_because:
        return Finding(
            "gpu", "skip", "No GPU is visible here, as is usual on a login node", setting
        )
    in_job = Fix(
        "Leave CUDA_VISIBLE_DEVICES as the scheduler sets it. After salloc, start the command "
        "with srun. If neither applies, tell your cluster's administrators."
    )
    return Finding(
        "gpu",
        "fail",
        f"No GPU is visible, and {context.gpu_needed_because}",
        setting
        or ("The driver lists no device." if context.driver.path else "There is no driver."),
        in_job if granted_gpus_variable(context.grant) else on_a_gpu_node(context),
    )


def on_a_gpu_node(context: CheckContext) -> Fix:
    """Return the command that examines the same environment on a GPU node."""
    if context.foreign:
        python = shlex.quote(str(context.foreign.python))
        return Fix(f"In a job with a GPU: envkit doctor --python {python}")
    if context.record:
        default = catalog.active_or_newest()
        if not default or default[0].path != context.record.path:
            return Fix(f"envkit doctor {catalog.reference_to(context.record)} --submit")
    return Fix("envkit doctor --submit")
