"""What a check looks at, and what it finds."""

import os
import socket
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.envs.entering import Inside
from envkit.envs.keras_dir import KerasDir
from envkit.envs.record import EnvRecord
from envkit.sites.node import Device, Driver, read_driver

Status = Literal["pass", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    summary: str
    evidence: str = ""
    fix: str = ""


@dataclass(frozen=True)
class NodeFacts:
    host: str
    gpus: tuple[Device, ...]
    driver: str | None
    glibc: str | None


@dataclass
class Case:
    matrix: Matrix
    record: EnvRecord | None
    inside: Inside | None
    """None if there is no environment, or it is too damaged to enter."""
    keras: KerasDir
    """As it was before the first activation, which mends a dangling link."""
    told: Target
    """The GPUs and driver given on the command line."""
    gpu_needed_because: str | None
    quick: bool
    training_seconds: float
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def driver(self) -> Driver:
        """As the environment's own Python finds it, where there is one."""
        return read_driver(self.inside.probe if self.inside else None)

    @property
    def target(self) -> Target:
        return self.told.over(self.driver.target)

    @property
    def node(self) -> NodeFacts:
        host = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        here = self.driver.target
        return NodeFacts(host, self.driver.devices, here.driver, here.glibc)

    def failed(self, subject: str) -> bool:
        return any(f.status == "fail" and f.id.split(".")[0] == subject for f in self.findings)
