"""Run the checks in order: quick ones first, and each after those that it depends on."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.doctor.checks import driver, environment, keras, libraries, space, training, verdict
from envkit.doctor.finding import Case, Finding
from envkit.envs.entering import Inside, lacking_to_enter
from envkit.envs.keras_dir import keras_dir
from envkit.envs.record import EnvRecord
from envkit.sites.allocation import gpu_grant

Check = Callable[[Case], Iterator[Finding]]

CHECKS: dict[str, Check] = {
    "environment": environment.check,
    "driver": driver.check,
    "verdict": verdict.check,
    "library": libraries.check,
    "keras": keras.check,
    "space": space.check,
    "training": training.check,
}


@contextlib.contextmanager
def opened_case(
    record: EnvRecord | None,
    matrix: Matrix,
    told: Target,
    *,
    quick: bool,
    require_gpu: bool,
    training_seconds: float,
) -> Iterator[Case]:
    grant = gpu_grant()
    needed = f"this job was given GPUs ({grant})" if grant else None
    with tempfile.TemporaryDirectory(prefix="envkit-", ignore_cleanup_errors=True) as temporary:
        inside = None
        if record and not lacking_to_enter(record):
            inside = Inside(record.path, record.path / "activate", Path(temporary))
        yield Case(
            matrix=matrix,
            record=record,
            inside=inside,
            keras=keras_dir(),
            told=told,
            gpu_needed_because="--require-gpu was given" if require_gpu else needed,
            quick=quick,
            training_seconds=training_seconds,
        )


def examine(case: Case) -> Iterator[Finding]:
    for subject, check in CHECKS.items():
        for finding in _guarded(subject, check, case):
            case.findings.append(finding)
            yield finding


def _guarded(subject: str, check: Check, case: Case) -> Iterator[Finding]:
    """A check that breaks is a finding of its own, and the others still run."""
    try:
        yield from check(case)
    except Exception as error:
        yield Finding(
            subject,
            "fail",
            f"The {subject} check could not finish",
            f"{type(error).__name__}: {error}",
            "Run `envkit doctor` again. If this repeats, report it with this output.",
        )
