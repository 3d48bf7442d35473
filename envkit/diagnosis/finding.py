"""Define a finding: the result of one of the doctor's checks, or a cause that a log shows."""

from dataclasses import dataclass
from typing import Literal, Self

from envkit.diagnosis.rules import FixAction, causes

Status = Literal["pass", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Fix:
    """Says what to do about a finding."""

    text: str
    """A command or a sentence, for the user to read."""
    action: FixAction | None = None
    """What `doctor --fix` runs to the same effect, or None if only the user can do it."""

    @classmethod
    def for_cause(cls, cause: str) -> Self:
        """Return the fix that causes.toml has for a cause."""
        return cls(causes()[cause].fix, causes()[cause].action)


@dataclass(frozen=True)
class Finding:
    """Holds one result, with its evidence and its fix."""

    id: str
    """For a check, CHECK[.ITEM][@PACKAGE]. For a log, the id of the cause or the harmless line."""
    status: Status
    summary: str
    evidence: str = ""
    fix: Fix | None = None
    cause: str | None = None
    """The id in causes.toml, if the cause is known."""
    how_to_tell: str = ""
    """How to tell the cause from others that leave the same message."""
    location: str = ""
    """The FILE:LINE of the evidence, if that is a line of a log."""

    @classmethod
    def from_cause(
        cls,
        finding_id: str,
        status: Status,
        cause: str,
        evidence: str,
        *,
        summary: str | None = None,
        fix: Fix | None = None,
    ) -> Self:
        """Describe a known cause. `summary` and `fix` replace its general ones."""
        summary = summary or causes()[cause].summary
        return cls(finding_id, status, summary, evidence, fix or Fix.for_cause(cause), cause)

    @property
    def check(self) -> str:
        """Return the check that it comes from, like `library`."""
        return self.id.partition("@")[0].partition(".")[0]

    @property
    def item(self) -> str:
        """Return what the check looked at, like `libcudnn.so.8`, if it looks at several things."""
        return self.id.partition("@")[0].partition(".")[2]

    @property
    def is_fault(self) -> bool:
        return self.status in ("warn", "fail")

    @property
    def is_gpu_training(self) -> bool:
        """Tell whether it is about the training on one particular GPU."""
        return self.check == "training" and self.item.startswith("gpu.")
