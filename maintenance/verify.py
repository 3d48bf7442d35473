"""Verify entries one after another. Each result is saved at once, so a rerun resumes."""

import datetime
import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from envkit.compat.entry import Entry
from envkit.compat.matrix import load_matrix
from envkit.compat.verification import (
    Verification,
    Verifications,
    verifications,
    verifications_path,
)
from envkit.errors import EnvkitError
from envkit.locks.lock import current_lock
from envkit.locks.verification_status import current_verification, facts_digest
from envkit.system.documents import as_toml
from envkit.system.files import write_atomically
from maintenance.trial import Step, Trial, TrialError, create, doctor, rehearsal, steps_for

FAILED = "Failed."


def verify(entries: Sequence[str], work: Path) -> bool:
    builds = _named(entries) or [
        entry
        for entry in load_matrix().entries
        if entry.is_installable and not ((done := current_verification(entry)) and done.passed)
    ]
    return _record_each(builds, partial(_verify_one, work=work))


def rehearse_again(entries: Sequence[str], work: Path) -> bool:
    """Renew the rehearsals of verified entries, as after a change to a probe or to the stand-in."""
    builds = _named(entries) or [b for b in load_matrix().entries if b.is_gpu and b.is_installable]
    all_passed = True
    # Entries on one CUDA share a package cache, which saves most of the time that they take.
    for _, sharing in itertools.groupby(builds, lambda b: b.stack and b.stack.cuda):
        with _temporary(work) as directory:
            all_passed &= _record_each(
                list(sharing), partial(_rehearse_one, directory=Path(directory))
            )
    return all_passed


def _named(entries: Sequence[str]) -> list[Entry]:
    return [load_matrix().candidates(entry)[-1] for entry in entries]


def _temporary(work: Path) -> tempfile.TemporaryDirectory[str]:
    work.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="verify-", dir=work.absolute())


def _record_each(entries: Sequence[Entry], result_of: Callable[[Entry], Verification]) -> bool:
    names = [entry.name for entry in load_matrix().entries]
    all_passed = True
    for entry in entries:
        started = time.monotonic()
        result = result_of(entry)
        verifications.cache_clear()
        results = verifications().entry | {entry.name: result}
        ordered = {name: results[name] for name in names if name in results}
        write_atomically(verifications_path(), as_toml(Verifications(entry=ordered)))
        outcome = "passed" if result.passed else "FAILED"
        print(f"{entry.name} {outcome} in {time.monotonic() - started:.0f} s", flush=True)
        all_passed &= result.passed
    verifications.cache_clear()
    return all_passed


def _verify_one(entry: Entry, work: Path) -> Verification:
    lock = current_lock(entry)
    if lock is None:
        raise EnvkitError(f"{entry.name} has no current lock.", f"Run: envkit lock {entry.name}")
    with _temporary(work) as directory:
        trial = Trial(entry, Path(directory))
        shown = _take(trial, steps_for(entry))
    return Verification(
        date=datetime.date.today(),
        lock=lock.digest,
        facts=facts_digest(entry),
        passed=FAILED not in shown.values(),
        download_bytes=lock.download_bytes,
        disk_bytes=trial.disk_bytes,
        inodes=trial.inodes,
        shown=shown,
        rehearsal=trial.rehearsal,
        gpu_training=trial.gpu_training,
    )


def _rehearse_one(entry: Entry, directory: Path) -> Verification:
    earlier = current_verification(entry)
    if earlier is None:
        hint = f"Run: python -m maintenance verify {entry.name}"
        raise EnvkitError(f"{entry.name} has not been verified as it now is.", hint)
    trial = Trial(entry, directory)
    shown = earlier.shown | _take(trial, [create, doctor, rehearsal])
    if trial.path.exists():
        trial.envkit("remove", entry.name, "--yes")
    passed = FAILED not in shown.values()
    return structs.replace(earlier, passed=passed, shown=shown, rehearsal=trial.rehearsal)


def _take(trial: Trial, steps: Sequence[Step]) -> dict[str, str]:
    """Take the steps in turn, and return what each showed."""
    shown = {}
    for step in steps:
        name = step.__name__
        try:
            if text := step(trial):
                shown[name] = text
        except TrialError as error:
            # The reason holds this machine's paths, so it is printed and not recorded.
            print(f"{trial.entry.name}, {name}: {error}", flush=True)
            shown[name] = FAILED
            if step is create:
                break
    return shown
