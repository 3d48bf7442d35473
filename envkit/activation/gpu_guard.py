"""Write the check that a GPU job starts with. It is in the environment, so needs no envkit."""

import json
import os
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, architecture_of
from envkit.compat.nvidia import nvidia
from envkit.compat.verdict import Level, Target, judge
from envkit.compat.versions import numbers
from envkit.envs.home_copies import records_directory
from envkit.envs.manifest import record_rewritten
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.system.files import write_new
from envkit.system.probe import PROBES

GUARD = f"{PRIVATE}/require_gpu.py"
GRANT_SCRIPT = "gpu_grant.py"
"""The name of the script beside the guard that finds a Grid Engine job's own GPUs."""
USAGE_SCRIPT = "usage_probe.py"
RANKS_SCRIPT = "job_ranks.py"
REQUEUE_SCRIPT = "job_requeue.py"
SERVER_SCRIPT = "job_server.py"
_SCRIPTS_BESIDE = (
    *(GRANT_SCRIPT, "watch_probe.py", USAGE_SCRIPT),
    *(RANKS_SCRIPT, "job_pbs.py", REQUEUE_SCRIPT, SERVER_SCRIPT),
)


def failing_architectures(entry: Entry) -> dict[int, str]:
    """Map each architecture that the entry fails on, whatever the driver, to the reason."""
    failing = {}
    for capability in nvidia().capability:
        gpu = Gpu(f"capability {capability}", architecture_of(capability))
        verdict = judge(entry, Target((gpu,)))
        if verdict.level == Level.FAILS:
            failing[architecture_of(capability)] = verdict.deciding[0]
    return failing


def guard_of(record: EnvRecord, *, may_write: bool) -> Path:
    """Return an up-to-date guard. An earlier envkit's environment has an older one, or none."""
    guard = record.path / GUARD
    if _is_current(record.entry, guard):
        return guard
    # In a shared environment, new files would get this user's umask and not the lab's rights.
    if record.shared or not os.access(guard.parent, os.W_OK):
        guard = records_directory().with_name("guards") / record.entry.name / guard.name
    if may_write:
        write_guard(record.entry, guard)
        if guard == record.path / GUARD:
            record_rewritten(record.path, _guard_files(record.entry, guard))
    return guard


def write_guard(entry: Entry, path: Path) -> None:
    """Write the guard at a path, and the files that it needs beside it."""
    for file, text in _guard_files(entry, path).items():
        write_new(file, text)


def _is_current(entry: Entry, path: Path) -> bool:
    files = _guard_files(entry, path)
    try:
        return all(file.read_bytes() == os.fsencode(text) for file, text in files.items())
    except OSError:
        return False


def _guard_files(entry: Entry, path: Path) -> dict[Path, str]:
    """Return each file's text. The guard comes last, as a job may start while they are written."""
    major, minor = (*numbers(entry.stack.cuda), 0)[:2] if entry.stack else (0, 0)
    if major >= 11:
        # From CUDA 11, any minor version runs on its major's first driver.
        minor = 0
    facts = {
        "entry": entry.name,
        "sonames": entry.libraries,
        "fails_on": failing_architectures(entry),
        # As the driver counts.
        "cuda": major * 1000 + minor * 10,
    }
    return {
        path.with_suffix(".json"): json.dumps(facts, indent=2),
        **{path.with_name(each): (PROBES / each).read_text("utf-8") for each in _SCRIPTS_BESIDE},
        path: (PROBES / "require_gpu.py").read_text(encoding="utf-8"),
    }
