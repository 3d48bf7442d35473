"""This node: its platform, its driver and its GPUs."""

import os
import platform
import sys
from dataclasses import dataclass

import msgspec

from envkit.compat.gpus import Gpu
from envkit.compat.nvidia import nvidia
from envkit.compat.verdict import Target
from envkit.errors import EnvkitError
from envkit.system.own_python import probe_here
from envkit.system.probe import ProbeRunner

# Without persistence mode, the driver takes several seconds to wake each GPU.
DRIVER_SECONDS = 90
CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True)
class Device:
    name: str
    architecture: int
    memory: int


@dataclass(frozen=True)
class Driver:
    path: str | None = None
    """None if libcuda did not load."""
    version: str | None = None
    cuda: str | None = None
    """The newest CUDA that it supports."""
    devices: tuple[Device, ...] = ()
    fault: str | None = None
    """Why it did not start, unless the reason is just that there is no GPU."""

    @property
    def target(self) -> Target:
        if not self.devices:
            return Target(glibc=glibc_version())
        gpus = dict.fromkeys(Gpu(device.name, device.architecture) for device in self.devices)
        version = self.version or (self.cuda and nvidia().least_driver_with(self.cuda))
        return Target(tuple(gpus), version, glibc_version())


def glibc_version() -> str | None:
    library, version = platform.libc_ver()
    return version if library == "glibc" else None


def require_linux_x86_64() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64" or not glibc_version():
        raise EnvkitError(
            f"This needs Linux on x86_64 with glibc; this machine is {platform.platform()}.",
            "Run it on the cluster. `envkit matrix` works anywhere.",
        )


def has_nvidia_kernel_module() -> bool:
    return os.path.exists("/proc/driver/nvidia/version")


def read_driver(probe: ProbeRunner | None = None) -> Driver:
    """Ask the driver, in a process of its own: a broken one can crash or hang its caller."""
    report = (probe or probe_here())("driver_probe.py", {}, DRIVER_SECONDS)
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
    )
