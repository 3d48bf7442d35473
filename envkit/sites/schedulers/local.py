"""Run jobs where there is no scheduler."""

import contextlib
import glob
import os
import signal
import socket
import tempfile
from pathlib import Path

from envkit.sites.profile import Jobs
from envkit.sites.schedulers.accounting import JobRun
from envkit.sites.schedulers.base import JobStatus, Scheduler, Variables
from envkit.sites.schedulers.job import Resources
from envkit.system import process


class Local(Scheduler):
    """Runs a job as a background process on this machine. The job's id is the process's."""

    name = "local"
    title = "This machine"
    is_batch = False
    variables = Variables()

    submit_command = "bash"
    release_command = "kill -CONT"
    job_id_pattern = r"[0-9]{1,12}"
    job_id_example = "123"

    directive_prefix = "#"

    def is_available(self) -> bool:
        return True

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        return []

    def log_pattern(self, job: Resources, job_id: str) -> str:
        return f"{job.name}-{job_id}.out"

    def check(self, script: Path, job: Resources | None = None) -> None:
        """Accept any script, as nothing limits a job here."""

    def submit(self, script: Path, job: Resources) -> str:
        directory = job.log_directory or Path()
        # The log's name needs the id. The script is read from a copy, as its file is about to go.
        start = 'exec 9<"$1"; rm "$1"; exec bash /dev/fd/9 >"$2/$0-$$.out" 2>&1'
        with tempfile.NamedTemporaryFile(prefix="envkit-", delete=False) as copy:
            copy.write(script.read_bytes())
        return str(process.detach(["/bin/sh", "-c", start, job.name, copy.name, directory]))

    def interactive_command(
        self, script: Path, job: Resources, rules: Jobs, *, has_terminal: bool
    ) -> list[str]:
        return [str(script)]

    def status(self, job_id: str) -> JobStatus | None:
        if job_id.isdigit() and os.path.exists(f"/proc/{job_id}/cwd"):
            return JobStatus("running", "", (socket.gethostname(),))
        return None

    def runs(self, job_id: str) -> list[JobRun]:
        # The system reuses process ids, and only the job writes to a log with that number.
        with contextlib.suppress(OSError):
            log = os.readlink(f"/proc/{job_id}/fd/1")
            if log.endswith(f"-{job_id}.out"):
                return [JobRun(id=job_id, state="running", logs=(glob.escape(log),))]
        return []

    def cancel(self, job_id: str) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(job_id), signal.SIGTERM)

    def command_on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        return ["/bin/sh", "-c", command]
