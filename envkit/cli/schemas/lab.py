"""Define the documents of `lab` and `onboard`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from envkit.cli.schemas.doctor import CheckResult
from envkit.onboarding.member import StepState


class Drafted(Struct, frozen=True, kw_only=True):
    path: Path
    content: str
    written: bool


class CheckedEnvironment(Struct, frozen=True, kw_only=True):
    name: str
    entry: str | None
    locked: bool


class Checked(Struct, frozen=True, kw_only=True):
    ok: bool
    path: Path
    envs: Sequence[CheckedEnvironment]
    warnings: Sequence[str]


class Locked(Struct, frozen=True, kw_only=True):
    path: Path
    locked: Sequence[str]


class SharedBuild(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    built: bool


class JoinScript(Struct, frozen=True, kw_only=True):
    path: Path | None
    script: str


class Step(Struct, frozen=True, kw_only=True):
    id: str
    summary: str
    detail: str
    state: StepState


class OnboardedEnvironment(Struct, frozen=True, kw_only=True):
    name: str
    entry: str
    path: Path
    findings: Sequence[CheckResult]


class Onboarded(Struct, frozen=True, kw_only=True):
    steps: Sequence[Step]
    prefix: Path
    environments: Sequence[OnboardedEnvironment]
    warnings: Sequence[str]
    next: Sequence[str]
    ok: bool


class Undone(Struct, frozen=True, kw_only=True):
    steps: Sequence[Step]
    ok: bool
    kept: Sequence[str]
