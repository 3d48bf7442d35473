"""What the steps of onboarding share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.diagnosis.finding import Finding
from envkit.envs.prefix import Prefix
from envkit.onboarding.journal import Journal
from envkit.onboarding.planner import Planner
from envkit.progress import Progress


@dataclass(frozen=True)
class Step:
    id: str
    summary: str
    run: Callable[[Progress], object]
    detail: str = ""
    is_vital: bool = True
    """If it fails, the later ones are not tried."""


@dataclass(frozen=True)
class Prospect:
    """An environment as it will be once the steps have run."""

    name: str
    entry: Entry
    path: Path
    is_changing: bool


@dataclass
class Member:
    planner: Planner
    journal: Journal
    shell: str
    prospects: list[Prospect] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def layout(self) -> Prefix:
        return Prefix(self.planner.prefix)

    @property
    def starter(self) -> Path:
        """Jobs write their logs there, and a home may be read-only in jobs."""
        return self.planner.prefix / "envkit-start"
