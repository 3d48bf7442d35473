"""Read what `scontrol show job` and `sacct` say of a job."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.schedulers.accounting import ENDED, JobRun, State, Stop, size_in_bytes
from envkit.sites.units import MEBIBYTE, parse_time
from envkit.system.inputs import read_text

STATES: dict[str, State] = {
    **dict.fromkeys(["PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED"], "waiting"),
    **dict.fromkeys(["REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"], "held"),
    **dict.fromkeys(["FAILED", "NODE_FAIL", "BOOT_FAIL"], "failed"),
    **dict.fromkeys(["CANCELLED", "PREEMPTED", "OUT_OF_MEMORY", "REVOKED"], "killed"),
    **dict.fromkeys(["TIMEOUT", "DEADLINE"], "timed-out"),
    "COMPLETED": "done",
}
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(["TIMEOUT", "DEADLINE"], "time-limit"),
    **dict.fromkeys(["NODE_FAIL", "BOOT_FAIL"], "node-fault"),
    "OUT_OF_MEMORY": "host-out-of-memory",
    "CANCELLED": "job-cancelled",
    "PREEMPTED": "job-preempted",
}
# Reasons to wait that no other job's end will lift.
_PERMANENT_REASONS = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|DependencyNeverSatisfied"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)(Max\w+Per(Job|Node)\w*|Min\w+)"
)
_OF_ONE_PARTITION = re.compile(r"Partition|BadConstraints|\w+NotAllowed|(QOS|Assoc)(Max|Min)")
_USUAL_FIELDS = (
    *("JobID", "JobIDRaw", "State", "ExitCode", "Elapsed", "Timelimit", "MaxRSS", "AllocTRES"),
    *("NodeList", "User", "JobName", "WorkDir"),
)
# sacct has these from 21.08 and 24.05, and refuses a field that it lacks.
_NEWER_FIELDS = ("SubmitLine", "StdOut", "StdErr")
DELIMITER = "\x1f"
MAX_TASKS = 100_000


def state_of(word: str, reason: str, partitions: str = "") -> State:
    """Translate a job's state, telling a wait that will end from one that will not."""
    state = STATES.get(word, "running")
    if state == "waiting" and re.search("held", reason, re.I):
        return "held"
    # Of several partitions, one that does not fit gives the reason, and the others may still do.
    if "," in partitions and _OF_ONE_PARTITION.match(reason):
        return state
    return "stuck" if state == "waiting" and _PERMANENT_REASONS.match(reason) else state


def sacct_fields(help_text: str) -> list[str]:
    """List the fields to ask for, given what `sacct --helpformat` printed."""
    return [*_USUAL_FIELDS, *(each for each in _NEWER_FIELDS if each in help_text.split())]


def read_sacct(output: str, fields: list[str]) -> list[JobRun]:
    """Parse sacct's rows. A job's steps follow it, and only they tell its memory."""
    runs: dict[str, JobRun] = {}
    scripts: dict[tuple[str, str], dict[str, str]] = {}
    for line in output.split("\n"):
        row = dict(zip(fields, line.split(DELIMITER), strict=False))
        if len(row) < len(_USUAL_FIELDS):
            continue
        job_id, _, step = row["JobID"].partition(".")
        if step and job_id in runs:
            runs[job_id] = _with_step(runs[job_id], row)
        elif not step:
            submission = (row.get("SubmitLine", ""), row["WorkDir"])
            if submission not in scripts:
                scripts[submission] = _log_options(*submission)
            row |= {key: path for key, path in scripts[submission].items() if not row.get(key)}
            runs |= {each.id: each for each in _runs_of(row)}
    return list(runs.values())


def read_scontrol(output: str) -> list[JobRun]:
    """Parse `scontrol show job`, which has a paragraph for each task that has started."""
    runs: list[JobRun] = []
    for paragraph in re.split(r"\n(?=JobId=)", output):
        # These stand last on their lines, and may have spaces.
        texts = re.findall(r"\b(JobName|WorkDir|StdOut|StdErr)=(.*)", paragraph)
        said = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", paragraph))) | dict(texts)
        if not {"JobId", "JobState"} <= said.keys():
            continue
        job_id = said["JobId"]
        if "ArrayJobId" in said:
            job_id = f"{said['ArrayJobId']}_{said.get('ArrayTaskId', '')}"
        renamed = {
            "JobID": job_id,
            "JobIDRaw": said["JobId"],
            "State": said["JobState"],
            "Elapsed": said.get("RunTime", ""),
            "Timelimit": said.get("TimeLimit", ""),
            "AllocTRES": said.get("AllocTRES") or said.get("TRES", ""),
            "User": said.get("UserId", "").partition("(")[0],
        }
        runs += _runs_of(said | renamed)
    return runs


def _runs_of(row: Mapping[str, str]) -> Iterator[JobRun]:
    """Yield a row's job, or each of the tasks that wait together as `12_[3-9%2]`."""
    word, reason = row["State"].partition(" ")[0], row.get("Reason", "")
    state = state_of(word, reason, row.get("Partition", ""))
    code, _, signal = row.get("ExitCode", "").partition(":")
    exit_status = None
    if state in ENDED and code.isdigit() and signal.isdigit():
        exit_status = 128 + int(signal) if 0 < int(signal) < 65 else int(code)
    resources = dict(re.findall(r"([\w/:.-]+)=([^,]*)", row["AllocTRES"]))
    is_waiting = state in ("waiting", "held", "stuck") and reason not in ("", "None")
    run = JobRun(
        id=row["JobID"],
        name=row.get("JobName", ""),
        state=state,
        reason=reason if is_waiting else row["State"],
        stop=_STOPS.get(word),
        exit_status=exit_status,
        seconds=_seconds(row["Elapsed"]),
        time_limit=_seconds(row["Timelimit"]),
        memory_limit=size_in_bytes(resources.get("mem", ""), MEBIBYTE),
        gpus=size_in_bytes(resources.get("gres/gpu", "")),
        nodes=re.sub(r"\(null\)|None assigned", "", row.get("NodeList", "")),
        directory=row.get("WorkDir", ""),
    )
    number, is_array, tasks = row["JobID"].partition("_")
    for task in _tasks_in(tasks) if is_array else [None]:
        each = run if task is None else replace(run, id=f"{number}_{task}", task=task)
        names = dict.fromkeys(filter(None, (row.get("StdOut"), row.get("StdErr"))))
        yield replace(each, logs=tuple(_log_pattern(name, each, row) for name in names))


def _with_step(run: JobRun, row: Mapping[str, str]) -> JobRun:
    peak = max(run.peak_memory or 0, size_in_bytes(row["MaxRSS"]) or 0)
    # A script that goes on after `srun` ran out of memory hides that from the job's own state.
    if row["State"] == "OUT_OF_MEMORY" and run.stop is None and run.state == "failed":
        run = replace(run, stop="host-out-of-memory", reason=f"{row['JobID']} {row['State']}")
    return replace(run, peak_memory=peak or None)


def _tasks_in(text: str) -> list[int]:
    tasks: list[int] = []
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", text.partition("%")[0]):
        tasks += range(int(first), int(last or first) + 1, int(step or 1))[:MAX_TASKS]
    return tasks


def _seconds(text: str) -> int | None:
    if re.fullmatch(r"[0:]+", text):
        return 0
    try:
        return parse_time(text)
    except UsageError:
        return None


def _log_pattern(name: str, run: JobRun, row: Mapping[str, str]) -> str:
    """Fill in the `%j` and the like of sbatch(1). What differs among ranks matches anything."""
    values = {
        "%": "%",
        "j": row["JobIDRaw"],
        "A": run.id.partition("_")[0],
        "a": "*" if run.task is None else str(run.task),
        "x": glob.escape(run.name),
        "u": glob.escape(row["User"]),
    }
    pattern = re.sub(
        r"%([0-9]?)(.)",
        lambda found: values[found[2]].zfill(int(found[1] or 0)) if found[2] in values else "*",
        glob.escape(name),
    )
    return os.path.join(glob.escape(run.directory), pattern)


def _log_options(submit_line: str, directory: str) -> dict[str, str]:
    """Find --output and --error in a job's command line, and in its script as that now is."""
    words = submit_line.split()
    files = (Path(directory, word) for word in words[1:])
    try:
        script = next((read_text(each, "replace") for each in files if os.path.isfile(each)), "")
        directives = re.findall(r"(?m)^#SBATCH\s+(.*)", script)
        words = [*(word for each in directives for word in shlex.split(each, True)), *words]
    except (UsageError, ValueError):
        pass
    options = re.findall(r"\0(-o|-e|--output|--error)[=\0]?([^\0]+)", "\0".join(["", *words]))
    return {"StdOut" if "o" in option[1:3] else "StdErr": path for option, path in options}
