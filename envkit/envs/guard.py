"""The check that a GPU job starts with. It is kept in the environment, so it needs no envkit."""

import json
import os
from pathlib import Path

from envkit.compat.build import Build
from envkit.compat.gpus import Gpu, architecture_of
from envkit.compat.nvidia import nvidia
from envkit.compat.verdict import Level, Target, judge
from envkit.compat.versions import numbers
from envkit.envs.layout import PRIVATE
from envkit.envs.record import EnvRecord, records_folder
from envkit.system.files import write_new
from envkit.system.probe import PROBES

GUARD = f"{PRIVATE}/require_gpu.py"


def failing_architectures(entry: Build) -> dict[int, str]:
    """Each capability that the entry fails on, whatever the driver, with the reason."""
    failing = {}
    for capability in nvidia().capability:
        gpu = Gpu(f"capability {capability}", architecture_of(capability))
        verdict = judge(entry, Target((gpu,)))
        if verdict.level == Level.FAILS:
            failing[architecture_of(capability)] = verdict.deciding[0]
    return failing


def guard_of(record: EnvRecord, *, may_write: bool) -> Path:
    """An earlier envkit's environment has none yet. If it is not the user's, theirs is at home."""
    guard = record.path / GUARD
    if not guard.exists():
        if not os.access(guard.parent, os.W_OK):
            guard = records_folder().with_name("guards") / record.entry.name / guard.name
        if may_write:
            write_guard(record.entry, guard)
    return guard


def write_guard(entry: Build, path: Path) -> None:
    major, minor = (*numbers(entry.stack.cuda), 0)[:2] if entry.stack else (0, 0)
    facts = {
        "entry": entry.name,
        "sonames": entry.libraries,
        "fails_on": failing_architectures(entry),
        # As the driver counts. From CUDA 11, any minor version runs on its major's first driver.
        "cuda": major * 1000 + (0 if major >= 11 else minor * 10),
    }
    write_new(path.with_suffix(".json"), json.dumps(facts, indent=2))
    write_new(path, (PROBES / "require_gpu.py").read_text(encoding="utf-8"))
