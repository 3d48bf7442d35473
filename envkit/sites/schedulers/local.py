"""No scheduler: a job is a process on this machine, and its id is the process's."""

import contextlib
import os
import signal
import socket
import tempfile
from pathlib import Path

from envkit.sites.profile import Jobs
from envkit.sites.schedulers.base import JobStatus
from envkit.sites.schedulers.job import Resources
from envkit.system import process


class Local:
    title = "This machine"
    marker = "#"
    cores_variable: str | None = None
    task_variable: str | None = None
    first_task = 0
    log_directive = "(?!)"
    release_command = "kill -CONT"

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        return []

    def log_pattern(self, job: Resources, job_id: str) -> str:
        return f"{job.name}-{job_id}.out"

    def check(self, script: Path) -> None:
        """Nothing limits a job here."""

    def submit(self, script: Path, job: Resources) -> str:
        directory = job.log_directory or Path()
        # The log's name needs the id. The script is read from a copy, as its file is about to go.
        start = 'exec 9<"$1"; rm "$1"; exec bash /dev/fd/9 >"$2/$0-$$.out" 2>&1'
        with tempfile.NamedTemporaryFile(prefix="envkit-", delete=False) as copy:
            copy.write(script.read_bytes())
        return str(process.detach(["/bin/sh", "-c", start, job.name, copy.name, directory]))

    def status(self, job_id: str) -> JobStatus | None:
        is_running = job_id.isdigit() and os.path.exists(f"/proc/{job_id}/cwd")
        return JobStatus("running", "", (socket.gethostname(),)) if is_running else None

    def cancel(self, job_id: str) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(job_id), signal.SIGTERM)

    def on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        return ["/bin/sh", "-c", command]
