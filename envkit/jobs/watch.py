"""Is a job using its GPUs? Samples come from a probe that runs beside it."""

import json
import shlex
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from envkit.errors import EnvkitError, UsageError
from envkit.sites.schedulers.base import ENDED, JobStatus, Scheduler
from envkit.system import process
from envkit.system.own_python import shell_command
from envkit.system.probe import PROBES, Event, event_reader

IDLE_PERCENT = 5
# A probe that loses its reader ends by itself within this time.
BATCH_SECONDS = 60
START_SECONDS = 120


class GpuProcess(msgspec.Struct, frozen=True):
    pid: int
    command: str
    memory_mib: int | None


class Sample(msgspec.Struct, frozen=True):
    time: float
    node: str
    gpu: int
    name: str
    use_percent: int | None
    """None where the driver does not tell, as for a MIG slice."""
    memory_mib: int | None
    total_mib: int | None
    processes: tuple[GpuProcess, ...]
    """The job's own."""


@dataclass(frozen=True)
class GpuUse:
    node: str
    gpu: int
    name: str
    mean_use_percent: float | None
    peak_memory_mib: int
    has_process: bool

    @property
    def is_idle(self) -> bool:
        is_low = self.mean_use_percent is not None and self.mean_use_percent < IDLE_PERCENT
        return is_low or not self.has_process


def running_status(scheduler: Scheduler, job_id: str) -> JobStatus:
    status = scheduler.status(job_id)
    if status is None:
        raise UsageError(f"{scheduler.title} has no job {job_id} of yours.", "Check the number.")
    if status.state != "running":
        reason = f" ({status.reason})" if status.reason else ""
        how = f"has ended: {status.state}" if status.state in ENDED else f"is {status.state}"
        raise EnvkitError(f"Job {job_id} {how}{reason}.", "Only a running job can be watched.")
    return status


def watch(
    scheduler: Scheduler,
    job_id: str,
    interval: float,
    count: int | None,
    on_sample: Callable[[Sample], None],
) -> None:
    """Until `count` samples are taken, the job ends, or it turns out to have no GPU."""
    status = running_status(scheduler, job_id)
    guard = threading.Lock()
    has_gpus = False

    def on_event(node: str, event: Event) -> None:
        nonlocal has_gpus
        if event["event"] == "sample":
            with guard:
                has_gpus = True
                on_sample(msgspec.convert(event | {"node": node}, Sample))

    def sample(node: str, batch: int) -> None:
        request = {"marks": status.marks, "id": job_id}
        text = json.dumps(request | {"interval": interval, "count": batch})
        command = f"{shell_command()} -S {shlex.join([str(PROBES / 'watch_probe.py'), text])}"
        outcome = process.run(
            scheduler.on_node(status, node, command),
            timeout=START_SECONDS + batch * (interval + 30),
            take_line=event_reader(partial(on_event, node)),
        )
        if outcome.status and _still_runs(scheduler, job_id, status):
            raise EnvkitError(
                f"Cannot look at the GPUs of {node}.",
                "It must be your job, on a GPU node that the site lets you onto.",
                outcome.tail(4) or f"The probe {outcome.ending}.",
            )

    while True:
        batch = max(1, int(BATCH_SECONDS / interval))
        batch = batch if count is None else min(batch, count)
        process.run_in_parallel([partial(sample, node, batch) for node in status.nodes])
        count = count and count - batch
        if count == 0 or not has_gpus or not _still_runs(scheduler, job_id, status):
            return
        time.sleep(interval)


def _still_runs(scheduler: Scheduler, job_id: str, before: JobStatus) -> bool:
    now = scheduler.status(job_id)
    is_ending = now is None or now.state != "running" or now.reason.startswith("COMPLETING")
    return not is_ending and now is not None and now.marks == before.marks


def summarise(samples: Sequence[Sample]) -> list[GpuUse]:
    by_gpu: dict[tuple[str, int], list[Sample]] = {}
    for sample in samples:
        by_gpu.setdefault((sample.node, sample.gpu), []).append(sample)
    uses = []
    for (node, gpu), own in sorted(by_gpu.items()):
        told = [each.use_percent for each in own if each.use_percent is not None]
        memory = max(sum(p.memory_mib or 0 for p in each.processes) for each in own)
        mean = statistics.fmean(told) if told else None
        uses.append(GpuUse(node, gpu, own[0].name, mean, memory, any(s.processes for s in own)))
    return uses
