"""What a check finds."""

from dataclasses import dataclass
from typing import Literal

from envkit.sites.node import Device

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
