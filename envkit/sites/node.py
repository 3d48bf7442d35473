"""Inspect this node: its platform, its driver and its GPUs."""

import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from envkit.compat.gpus import Gpu
from envkit.compat.nvidia import nvidia
from envkit.compat.platforms import MACHINES
from envkit.compat.verdict import Target
from envkit.errors import EnvkitError
from envkit.system.own_python import probe_here
from envkit.system.probe import ProbeRunner

# Without persistence mode, the driver takes several seconds to wake each GPU.
DRIVER_SECONDS = 90
CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True)
class Device:
    """Describes one GPU, as the driver reports it."""

    name: str
    architecture: int
    """The compute capability without its dot, or 0 if the GPU failed before reporting it."""
    memory: int
    free: int | None = None
    refusal: int | None = None
    """The driver's error, if it would not let a process use this GPU."""
    error: str | None = None
    """The call that it refused, with the error's number and name."""


@dataclass(frozen=True)
class Driver:
    """Describes this node's NVIDIA driver, and the GPUs that it shows."""

    path: str | None = None
    """None if libcuda did not load."""
    version: str | None = None
    cuda: str | None = None
    """The newest CUDA that it supports."""
    devices: tuple[Device, ...] = ()
    fault: str | None = None
    """Why it did not start, unless the reason is just that there is no GPU."""
    code: int | None = None

    @property
    def target(self) -> Target:
        """Return this node as a target to judge entries on."""
        gpus = dict.fromkeys(Gpu(d.name, d.architecture) for d in self.devices if d.architecture)
        if not gpus:
            return Target(glibc=glibc_version())
        version = self.version or (self.cuda and nvidia().least_driver_with(self.cuda))
        return Target(tuple(gpus), version, glibc_version())


def glibc_version() -> str | None:
    """Return this node's version of glibc, or None if it has another C library."""
    library, version = platform.libc_ver()
    return version if library == "glibc" else None


def require_supported_machine() -> None:
    """Raise unless this machine can run the packages that envkit installs."""
    if (
        sys.platform != "linux"
        or platform.machine() not in MACHINES.values()
        or not glibc_version()
    ):
        raise EnvkitError(
            f"This needs Linux on x86_64 or aarch64 with glibc; "
            f"this machine is {platform.platform()}.",
            "Run it on the cluster. `envkit matrix` works anywhere.",
        )


def kernel_driver() -> str | None:
    """Return the version of NVIDIA's kernel module: None without one, empty if it does not say."""
    try:
        text = Path("/proc/driver/nvidia/version").read_text(errors="replace")
    except OSError:
        return None
    version = re.search(r"\s([0-9]{3}(\.[0-9]+)+)\s", text)
    return version[1] if version else ""


def is_in_container() -> bool:
    """Tell whether this process runs under Apptainer, Singularity, Docker or Podman."""
    variables = ("APPTAINER_CONTAINER", "SINGULARITY_CONTAINER")
    marker_files = ("/.singularity.d", "/.dockerenv", "/run/.containerenv")
    return any(map(os.environ.get, variables)) or any(map(os.path.exists, marker_files))


def read_driver(probe: ProbeRunner | None = None, *, try_each: bool = False) -> Driver:
    """Query the driver, in a process of its own: a broken one can crash or hang its caller."""
    report = (probe or probe_here())("driver_probe.py", {"try_each": try_each}, DRIVER_SECONDS)
    if report.first("absent"):
        return Driver()
    loaded = report.first("driver") or {}
    error = report.first("error")
    fault = None
    if error and error["code"] != CUDA_ERROR_NO_DEVICE:
        fault = f"{error['call']} returned {error['code']} ({error['name']})"
    elif report.outcome.status:
        fault = f"The process that asked it {report.outcome.ending}. {report.outcome.tail(1)}"
    return Driver(
        path=loaded.get("path"),
        version=loaded.get("version"),
        cuda=loaded.get("cuda"),
        devices=tuple(msgspec.convert(device, Device) for device in report.all("device")),
        fault=fault,
        code=error["code"] if error else None,
    )
