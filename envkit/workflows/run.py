"""Replace this process by a command in an activated environment."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from envkit.activation.runner import activated_command, require_activatable, require_native
from envkit.activation.scripts import pin_earlier_build
from envkit.envs.catalog import reference_to
from envkit.envs.record import EnvRecord
from envkit.envs.state import has_index, missing_files
from envkit.progress import Progress
from envkit.sites.grant import grant_variables, read_grant
from envkit.system.probe import run_probe
from envkit.workflows.member_caches import cache_variables


def exec_in_environment(record: EnvRecord, command: Sequence[str], progress: Progress) -> NoReturn:
    """Run a command as a job script would, in place of envkit."""
    script = require_activatable(record)
    require_native(record)
    pin_earlier_build(record)
    if record.shared:
        for name, value in cache_variables(record, None, may_write=True).items():
            os.environ.setdefault(name, value)
    # Without an index, the whole check would slow every start of a job.
    missing = missing_files(record) if has_index(record) else record.missing
    if missing:
        progress.warn(
            f"{record.name} is damaged: {missing[0]} is gone. "
            f"To restore it: envkit repair {reference_to(record)}"
        )
    if grant_variables():
        _hide_other_jobs_gpus(script)
    arguments = activated_command(script, command)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(arguments[0], arguments)


def _hide_other_jobs_gpus(script: Path) -> None:
    python = activated_command(script, ["python", "-S"])
    grant = read_grant(
        lambda probe, request, limit: run_probe(python, probe, request, timeout=limit)
    )
    if grant and grant.limits:
        os.environ.update(grant.limits)
