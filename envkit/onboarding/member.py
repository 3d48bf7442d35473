"""Define what the steps of onboarding share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envkit.compat.entry import Entry
from envkit.diagnosis.finding import Finding
from envkit.envs.prefix import Prefix
from envkit.onboarding.journal import Journal
from envkit.onboarding.planner import Planner
from envkit.progress import Progress

StepState = Literal["planned", "done", "failed", "stopped"]


@dataclass(frozen=True)
class Step:
    """Describes one change to the account, and how to make it."""

    id: str
    summary: str
    run: Callable[[Progress], object]
    detail: str = ""
    is_required: bool = True
    """Whether its failure stops the later steps."""


@dataclass(frozen=True)
class PlannedEnv:
    """Describes an environment as it will be once the steps have run."""

    name: str
    entry: Entry
    path: Path
    is_changing: bool


@dataclass
class Member:
    """Holds one member's onboarding: its inputs, and what the steps have found so far."""

    planner: Planner
    journal: Journal
    shell: str
    environments: list[PlannedEnv] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def layout(self) -> Prefix:
        return Prefix(self.planner.prefix)

    @property
    def starter(self) -> Path:
        """Return the directory of the starter jobs.

        It is on the prefix, because jobs write their logs there and a home may be read-only in
        jobs.
        """
        return self.planner.prefix / "envkit-start"
