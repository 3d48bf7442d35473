"""What a check finds."""

from dataclasses import dataclass
from typing import Literal

from envkit.diagnosis.rules import causes
from envkit.sites.node import Device

Status = Literal["pass", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    summary: str
    evidence: str = ""
    fix: str = ""


def because(identity: str, status: Status, cause: str, evidence: str) -> Finding:
    """In the words that `envkit explain` has for the cause."""
    return Finding(identity, status, causes()[cause].summary, evidence, causes()[cause].fix)


@dataclass(frozen=True)
class NodeFacts:
    host: str
    gpus: tuple[Device, ...]
    driver: str | None
    glibc: str | None
