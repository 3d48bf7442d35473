"""Verify entries one after another. Each result is saved at once, so a rerun resumes."""

import datetime
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from envkit.compat.build import Build
from envkit.compat.matrix import load_matrix
from envkit.compat.verification import (
    Verification,
    Verifications,
    verifications,
    verifications_path,
)
from envkit.errors import EnvkitError
from envkit.locks.evidence import current_verification, facts_digest
from envkit.locks.lock import current_lock
from envkit.system.documents import as_toml
from envkit.system.files import write_atomically
from maintenance.trial import Trial, TrialError, steps_for


def verify(entries: Sequence[str], work: Path) -> bool:
    matrix = load_matrix()
    builds = [matrix.candidates(entry)[-1] for entry in entries] or [
        build
        for build in matrix.builds
        if build.is_installable and not ((done := current_verification(build)) and done.passed)
    ]
    work.mkdir(parents=True, exist_ok=True)
    all_passed = True
    for build in builds:
        started = time.monotonic()
        result = _verify_one(build, work)
        verifications.cache_clear()
        results = verifications().entry | {build.name: result}
        ordered = {each.name: results[each.name] for each in matrix.builds if each.name in results}
        write_atomically(verifications_path(), as_toml(Verifications(entry=ordered)))
        outcome = "passed" if result.passed else "FAILED"
        print(f"{build.name} {outcome} in {time.monotonic() - started:.0f} s", flush=True)
        all_passed &= result.passed
    verifications.cache_clear()
    return all_passed


def _verify_one(build: Build, work: Path) -> Verification:
    lock = current_lock(build)
    if lock is None:
        raise EnvkitError(f"{build.name} has no current lock.", f"Run: envkit lock {build.name}")
    shown = {}
    passed = True
    with tempfile.TemporaryDirectory(prefix="verify-", dir=work.absolute()) as folder:
        trial = Trial(build, Path(folder))
        for step in steps_for(build):
            name = step.__name__
            try:
                if text := step(trial):
                    shown[name] = text
            except TrialError as error:
                # The reason holds this machine's paths, so it is printed and not recorded.
                print(f"{build.name}, {name}: {error}", flush=True)
                shown[name] = "Failed."
                passed = False
                if name == "create":
                    break
    return Verification(
        date=datetime.date.today(),
        lock=lock.digest,
        facts=facts_digest(build),
        passed=passed,
        download_bytes=lock.download_bytes,
        disk_bytes=trial.disk_bytes,
        inodes=trial.inodes,
        shown=shown,
        gpu_training=trial.gpu_training,
    )
