"""Slurm."""

import re
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import Jobs
from envkit.sites.schedulers.base import (
    ANSWER_SECONDS,
    JobStatus,
    State,
    refusal,
    scheduler_unreachable,
)
from envkit.sites.schedulers.job import Resources
from envkit.sites.units import clock_text, memory_text
from envkit.system import process

_STATES: dict[str, State] = {
    **dict.fromkeys(["PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED"], "waiting"),
    **dict.fromkeys(["REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"], "held"),
    **dict.fromkeys(["FAILED", "NODE_FAIL", "BOOT_FAIL"], "failed"),
    **dict.fromkeys(["CANCELLED", "PREEMPTED", "OUT_OF_MEMORY", "REVOKED"], "killed"),
    **dict.fromkeys(["TIMEOUT", "DEADLINE"], "timed-out"),
    "COMPLETED": "done",
}
# Reasons to wait that no other job's end will lift.
_HOPELESS = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|DependencyNeverSatisfied"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)(Max\w+Per(Job|Node)\w*|Min\w+)"
)
_UNREACHABLE = re.compile(r"Unable to contact|configuration source|Socket timed out")


class Slurm:
    title = "Slurm"
    marker = "#SBATCH"
    cores_variable: str | None = "SLURM_CPUS_PER_TASK"
    task_variable: str | None = "SLURM_ARRAY_TASK_ID"
    first_task = 0
    log_directive = r"(^|\s)(-o|--output)"
    release_command = "scontrol release"

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        memory = job.memory and memory_text(
            job.memory // (job.cpus if job.is_memory_per_cpu else 1)
        )
        options = {
            "job-name": job.name,
            "partition": job.partition,
            "account": job.account,
            "qos": job.qos,
            "nodes": 1,
            "ntasks": 1,
            **_gpu_options(job, rules),
            "cpus-per-task": job.cpus,
            "mem-per-cpu" if job.is_memory_per_cpu else "mem": memory,
            "time": clock_text(job.seconds),
            "array": job.tasks and f"0-{job.tasks - 1}",
            "output": _log_option(job),
            "mail-user": job.mail,
            "mail-type": job.mail and "BEGIN,END,FAIL",
        }
        return [*(f"--{name}={value}" for name, value in options.items() if value), *job.directives]

    def log_pattern(self, job: Resources, job_id: str) -> str:
        return f"{job.name}-{job_id}{'_*' * bool(job.tasks)}.out"

    def check(self, script: Path) -> None:
        self._sbatch("--test-only", script)

    def submit(self, script: Path, job: Resources) -> str:
        outcome = self._sbatch("--parsable", script)
        # A site's submit filter may print lines of its own.
        ids = re.findall(r"^([0-9]+)(?:;\S+)?$", outcome.output, re.M)
        if not ids:
            raise refusal(self.title, outcome)
        return str(ids[-1])

    def status(self, job_id: str) -> JobStatus | None:
        query = ["squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--format=%T|%A|%N|%r"]
        outcome = process.ask(query, ANSWER_SECONDS)
        if outcome.status and "Invalid job id" not in outcome.output:
            raise scheduler_unreachable(self.title, outcome)
        rows = [row for line in outcome.output.splitlines() if len(row := line.split("|", 3)) == 4]
        if not rows:
            return _from_accounting(job_id)
        # Of an array, the first task that runs, else one that will.
        name, own_id, nodes, reason = min(
            rows, key=lambda row: (row[0] != "RUNNING", row[0] != "PENDING")
        )
        state = _STATES.get(name, "running")
        reason = "" if reason == "None" else reason
        if state == "waiting" and re.search("held", reason, re.I):
            state = "held"
        elif state == "waiting" and _HOPELESS.match(reason):
            state = "stuck"
        elif state not in ("waiting", "held"):
            reason = f"{name}, {reason}" if reason else name
        return JobStatus(state, reason, _host_names(nodes), {"SLURM_JOB_ID": own_id})

    def cancel(self, job_id: str) -> None:
        outcome = process.ask(["scancel", job_id], ANSWER_SECONDS)
        if outcome.timed_out or _UNREACHABLE.search(outcome.output):
            raise scheduler_unreachable(self.title, outcome)

    def on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        version = re.search(r"(\d+)\.(\d+)", process.ask(["srun", "-V"], ANSWER_SECONDS).output)
        # Before 20.11, steps shared a job's cores without being told to.
        is_old = version and (int(version[1]), int(version[2])) < (20, 11)
        place = [
            f"--jobid={status.marks['SLURM_JOB_ID']}",
            f"--nodelist={node}",
            "--nodes=1",
            "--ntasks=1",
        ]
        sharing = ["--mem=0"] if is_old else ["--overlap"]
        return ["srun", *place, *sharing, "--job-name=envkit-watch", "/bin/sh", "-c", command]

    def _sbatch(self, option: str, script: Path) -> process.Outcome:
        outcome = process.ask(["sbatch", option, script], ANSWER_SECONDS)
        if outcome.status:
            raise (scheduler_unreachable if _UNREACHABLE.search(outcome.output) else refusal)(
                self.title, outcome
            )
        return outcome


def _gpu_options(job: Resources, rules: Jobs) -> dict[str, object]:
    if not job.gpus:
        return {}
    one_type = job.kinds[0].type if len(job.kinds) == 1 else None
    count = f"{one_type}:{job.gpus}" if one_type else job.gpus
    features = "" if one_type else "|".join({kind.constraint or "": 0 for kind in job.kinds})
    request = {"gpus": count} if rules.gpu_request == "gpus" else {"gres": f"gpu:{count}"}
    return {**request, "constraint": f'"{features}"' if "|" in features else features}


def _log_option(job: Resources) -> str:
    name = "%x-%A_%a.out" if job.tasks else "%x-%j.out"
    directory = str(job.log_directory or "")
    # A backslash turns off Slurm's replacements in the whole name.
    if "\\" in directory or not directory.isprintable():
        raise UsageError(
            f"Slurm cannot write its log in {directory!r}.", "Choose another --log-dir."
        )
    path = str(Path(directory.replace("%", "%%"), name))
    return (
        path if re.fullmatch(r"[\w%/.+@=,:-]+", path) else '"{}"'.format(path.replace('"', '\\"'))
    )


def _host_names(nodes: str) -> tuple[str, ...]:
    if not re.search(r"[\[,]", nodes):
        return (nodes,) if nodes else ()
    return tuple(
        process.ask(["scontrol", "show", "hostnames", nodes], ANSWER_SECONDS).output.split()
    )


def _from_accounting(job_id: str) -> JobStatus | None:
    """Slurm forgets a job some minutes after its end. Not every site keeps accounts."""
    query = ["sacct", "--noheader", "--parsable2", "--allocations", "--format=State"]
    outcome = process.ask([*query, f"--jobs={job_id}"], ANSWER_SECONDS)
    words = [] if outcome.status else outcome.output.split()
    return JobStatus(_STATES[words[0]], words[0]) if words and words[0] in _STATES else None
