"""Read what `qstat -xf` says of a job. pbs_job_attributes(7B) has its fields."""

import glob
import re
import time
from contextlib import suppress
from dataclasses import replace

from envkit.sites.schedulers.accounting import JobRun, State, Stop, size_in_bytes
from envkit.sites.schedulers.base import split_id
from envkit.sites.schedulers.pbs_output import Attributes, number_in, seconds_in

# The node's own exit statuses, from PBS's job.h.
_STOPS: dict[int, Stop] = {
    **dict.fromkeys([-28, -29], "time-limit"),
    **dict.fromkeys([-26, -27], "host-out-of-memory"),
    **dict.fromkeys([-4, -14, -20, -30], "node-fault"),
}
_SIGNALLED = 256
_DELETED_SUBSTATE = "91"
_ENDED_STATES = ("F", "X")
# M is a job that has moved to another server.
_WAITING_STATES = ("Q", "W", "T", "M")


def runs_of(jobs: dict[str, Attributes]) -> list[JobRun]:
    """Describe each job or task. An array counts only by its tasks, where those are listed."""
    has_tasks = any(split_id(job_id)[1] is not None for job_id in jobs)
    runs = [_run_of(key, job) for key, job in jobs.items() if not (has_tasks and "[]" in key)]
    # Only the array itself is said to be held, or never to run.
    whole = next((_run_of(key, job) for key, job in jobs.items() if "[]" in key), None)
    if whole and whole.state in ("held", "stuck"):
        runs = [
            replace(each, state=whole.state, reason=whole.reason)
            if each.state == "waiting"
            else each
            for each in runs
        ]
    return sorted(runs, key=lambda run: run.task or 0)


def hosts_of(job: Attributes) -> tuple[str, ...]:
    """List the hosts of a job, from the likes of `a/0*4+b/0*4`."""
    chunks = filter(None, job.get("exec_host", "").split("+"))
    return tuple(dict.fromkeys(re.split("[/:]", chunk)[0] for chunk in chunks))


def submitted_at(job: Attributes) -> float:
    """Return when a job was made, in seconds since the epoch, or 0."""
    with suppress(ValueError):
        return time.mktime(time.strptime(job.get("ctime", "")))
    return number_in(job, "ctime") or 0


def _run_of(job_id: str, job: Attributes) -> JobRun:
    state, stop, exit_status = _outcome(job)
    number, task = split_id(job_id)
    # A running job's comment only repeats where it runs.
    reason = re.sub(r"^Job (run|Array Began) at .*?( and |$)", "", job.get("comment", ""))
    if exit_status and reason == "failed":
        reason = f"exit status {exit_status}"
    directory = re.search(r"\bPBS_O_WORKDIR=((?:\\,|[^,])*)", job.get("Variable_List", ""))
    return JobRun(
        id=number if task is None else f"{number}[{task}]",
        task=task,
        name=job.get("Job_Name", ""),
        state=state,
        reason=reason,
        stop=stop,
        exit_status=exit_status,
        seconds=seconds_in(job, "resources_used.walltime"),
        time_limit=seconds_in(job, "Resource_List.walltime"),
        peak_memory=size_in_bytes(job.get("resources_used.mem", "").upper()),
        memory_limit=size_in_bytes(job.get("Resource_List.mem", "").upper()),
        gpus=number_in(job, "Resource_List.ngpus"),
        nodes=",".join(hosts_of(job)),
        directory=directory[1].replace("\\,", ",") if directory else "",
        logs=_logs(job_id, job),
    )


def _outcome(job: Attributes) -> tuple[State, Stop | None, int | None]:
    """Return a job's state, why PBS stopped it, and its exit status as a shell counts."""
    letter, comment = job.get("job_state", ""), job.get("comment", "")
    if letter == "H":
        return "held", None, None
    if letter in _WAITING_STATES:
        return "stuck" if comment.startswith("Can Never Run") else "waiting", None, None
    if letter not in _ENDED_STATES:
        return "running", None, None
    status = number_in(job, "Exit_status")
    if status is not None and status < 0:
        stop = _STOPS.get(status)
        states: dict[Stop | None, State] = {
            "time-limit": "timed-out",
            "host-out-of-memory": "killed",
        }
        return states.get(stop, "failed"), stop, None
    if status is not None and status >= _SIGNALLED:
        status = 128 + status % _SIGNALLED
    if job.get("substate") == _DELETED_SUBSTATE:
        return "killed", "job-cancelled", status
    # Without history, a task that has ended keeps only its comment.
    is_done = status == 0 or (status is None and comment.endswith("finished"))
    return "done" if is_done else "failed", None, status


def _logs(job_id: str, job: Attributes) -> tuple[str, ...]:
    """List a job's output files. In a directory, PBS names them after the job's id."""
    streams = {"Output_Path": "OU", "Error_Path": "ER"}
    joined = {"oe": "Error_Path", "eo": "Output_Path"}.get(job.get("Join_Path", ""))
    paths = []
    for key, suffix in streams.items():
        path = job.get(key, "").partition(":")[2]
        if path and key != joined:
            path = path.replace("^array_index^", str(split_id(job_id)[1]))
            paths += [path, f"{path.rstrip('/')}/{job_id}.{suffix}"]
    return tuple(map(glob.escape, paths))
