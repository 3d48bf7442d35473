"""Find the files that a job wrote its output to."""

import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from envkit.jobs.lookup import Job
from envkit.sites.schedulers.accounting import JobRun

MAX_ENTRIES = 100_000
MAX_DEPTH = 2
MAX_FILES_OF_A_TASK = 64
# Other files with a job's number are its results.
_LOG_NAME = re.compile(
    r"\.p?[oe][0-9]+([.-][0-9]+)?$|\.(OU|ER)$"
    r"|(^|[-_.])(out|err|log|txt|stdout|stderr|output|error|o|e)([-_.]|$)",
    re.I,
)
_LOG_FOLDER = re.compile(r"log|out|err|slurm|job|sge", re.I)


def logs_by_task(job: Job, runs: Sequence[JobRun]) -> dict[int | None, list[Path]]:
    """Map each task to its logs. A job that is no array has the one task None."""
    found = {run.task: _named_logs(run) for run in runs}
    named = {task for task, paths in found.items() if paths}
    if not found or len(named) < len(found):
        is_array = bool(job.task_arguments) or any(run.task is not None for run in runs)
        for path, task in _logs_with_number(job, runs):
            key = task if is_array or not (runs or job.remembered) else None
            if job.task in (None, key) and key not in named:
                found.setdefault(key, []).append(path)
    return {task: sorted(paths)[:MAX_FILES_OF_A_TASK] for task, paths in found.items() if paths}


def numbers_in_name(name: str) -> Iterator[tuple[str, int | None]]:
    """Yield what may be a job's number in a file's name, with the task's that follows it."""
    for number, task in re.findall(r"([0-9]+)(?=(?:[-_.\[]([0-9]{1,9})(?![0-9A-Za-z]))?)", name):
        yield number, int(task) if task else None


def _named_logs(run: JobRun) -> list[Path]:
    paths = dict.fromkeys(path for pattern in run.logs for path in glob.glob(pattern))
    return [Path(path) for path in paths if os.path.isfile(path)]


def _logs_with_number(job: Job, runs: Sequence[JobRun]) -> Iterator[tuple[Path, int | None]]:
    """Yield the logs with the job's number in their names, from the first place that has any."""
    candidates: list[Iterator[Path]]
    if job.remembered and job.remembered.log:
        log = Path(job.remembered.log)
        candidates = [log.parent.glob(log.name)]
    else:
        directories = dict.fromkeys([*(run.directory for run in runs), os.curdir, str(Path.home())])
        candidates = [_files_under(each) for each in directories if each]
    for paths in candidates:
        logs = [
            (path, task)
            for path in paths
            if job.number in path.name and _LOG_NAME.search(path.name)
            for number, task in numbers_in_name(path.name)
            if number == job.number
        ]
        if logs:
            # The task may have the job's own number, as in `1_1`.
            yield from dict(reversed(logs)).items()
            return


def _files_under(directory: str) -> Iterator[Path]:
    """Yield a directory's files, and those in its folders that are named as for logs."""

    def walk() -> Iterator[Path]:
        for parent, folders, files in os.walk(directory):
            is_deep = parent[len(directory) :].count("/") >= MAX_DEPTH
            is_in_logs = parent != directory
            folders[:] = [
                each
                for each in folders
                if not is_deep and each[0] != "." and (is_in_logs or _LOG_FOLDER.search(each))
            ]
            yield from (Path(parent, each) for each in files)

    return itertools.islice(walk(), MAX_ENTRIES)
