"""Verify entries one after another. Each result is saved at once, so a rerun resumes."""

import datetime
import itertools
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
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
from maintenance.trial import (
    FIRST_STEPS,
    LAST_STEPS,
    Step,
    Trial,
    TrialError,
    create_environment,
    steps_for,
)

FAILED = "Failed."


def verify(entry_names: Sequence[str], work: Path) -> bool:
    """Verify the named entries, or all without a current pass. Return whether all passed."""
    entries = _find_entries(entry_names)
    if not entries:
        entries = [each for each in load_matrix().entries if _needs_verification(each)]
    return _record_each(entries, partial(_verify_one, work=work))


def rehearse_again(entry_names: Sequence[str], work: Path) -> bool:
    """Renew the rehearsals of verified entries, as after a change to a probe or to the stand-in."""
    entries = _find_entries(entry_names)
    if not entries:
        entries = [each for each in load_matrix().entries if each.is_gpu and each.is_installable]
    all_passed = True
    # Entries on one CUDA share a package cache, which saves most of the time that they take.
    for _, group in itertools.groupby(entries, _cuda_version):
        with _temporary_directory(work) as directory:
            rehearse_one = partial(_rehearse_one, directory=Path(directory))
            all_passed &= _record_each(list(group), rehearse_one)
    return all_passed


def _find_entries(entry_names: Sequence[str]) -> list[Entry]:
    return [load_matrix().candidates(entry_name)[-1] for entry_name in entry_names]


def _needs_verification(entry: Entry) -> bool:
    result = current_verification(entry)
    return entry.is_installable and (result is None or not result.passed)


def _cuda_version(entry: Entry) -> str | None:
    return entry.stack.cuda if entry.stack else None


def _temporary_directory(work: Path) -> tempfile.TemporaryDirectory[str]:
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
    with _temporary_directory(work) as directory:
        trial = Trial(entry, Path(directory))
        shown = _run_steps(trial, steps_for(entry))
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
    shown = earlier.shown | _run_steps(trial, FIRST_STEPS | LAST_STEPS)
    if trial.path.exists():
        trial.envkit("remove", entry.name, "--yes")
    passed = FAILED not in shown.values()
    return structs.replace(earlier, passed=passed, shown=shown, rehearsal=trial.rehearsal)


def _run_steps(trial: Trial, steps: Mapping[str, Step]) -> dict[str, str]:
    """Run the steps in order, and return the outcome of each by name."""
    shown = {}
    for name, step in steps.items():
        try:
            if text := step(trial):
                shown[name] = text
        except TrialError as error:
            # The reason holds this machine's paths, so it is printed and not recorded.
            print(f"{trial.entry.name}, {name}: {error}", flush=True)
            shown[name] = FAILED
            if step is create_environment:
                break
    return shown
