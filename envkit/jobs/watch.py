"""Measure a job's use of its GPUs, with a probe that runs beside it."""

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
from envkit.sites.schedulers.accounting import ENDED
from envkit.sites.schedulers.base import JobStatus, Scheduler
from envkit.system import process
from envkit.system.own_python import shell_command
from envkit.system.probe import PROBES, Event, event_reader

IDLE_PERCENT = 5
# A probe that loses its reader ends by itself within this time.
BATCH_SECONDS = 60
START_SECONDS = 120


class GpuProcess(msgspec.Struct, frozen=True):
    """Describes one of a job's processes on a GPU."""

    pid: int
    command: str
    memory_mib: int | None


class Sample(msgspec.Struct, frozen=True):
    """Holds the state of one GPU at one moment."""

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
    slice: int | None = None
    """Its number on the card, if it is a MIG slice."""

    @property
    def device(self) -> tuple[str, int, int]:
        return self.node, self.gpu, self.slice or 0

    @property
    def own_memory_mib(self) -> int | None:
        """Return the memory that the job holds, or None if the driver does not tell."""
        sizes = [each.memory_mib for each in self.processes]
        if None in sizes:
            return None if self.slice is None else self.memory_mib
        return sum(filter(None, sizes))


@dataclass(frozen=True)
class GpuUse:
    """Sums up the samples of one GPU."""

    node: str
    gpu: int
    name: str
    mean_use_percent: float | None
    peak_memory_mib: int | None
    has_process: bool
    slice: int | None = None

    @property
    def is_idle(self) -> bool:
        """Tell whether the job has no process on the GPU, or hardly keeps it busy."""
        is_low = self.mean_use_percent is not None and self.mean_use_percent < IDLE_PERCENT
        return is_low or not self.has_process


def sample_gpus(
    scheduler: Scheduler,
    job_id: str,
    interval: float,
    count: int | None,
    on_sample: Callable[[Sample], None],
) -> None:
    """Sample a job's GPUs until `count` samples are taken, it ends, or it proves to have no GPU."""
    status = _require_running(scheduler, job_id)
    lock = threading.Lock()
    has_gpus = False

    def on_event(node: str, event: Event) -> None:
        nonlocal has_gpus
        if event["event"] == "sample":
            with lock:
                has_gpus = True
                on_sample(msgspec.convert(event | {"node": node}, Sample))

    def sample_node(node: str, batch_size: int) -> None:
        request = {
            "marks": status.process_variables,
            "id": job_id,
            "interval": interval,
            "count": batch_size,
        }
        arguments = shlex.join([str(PROBES / "watch_probe.py"), json.dumps(request)])
        outcome = process.run(
            scheduler.command_on_node(status, node, f"{shell_command()} -S {arguments}"),
            timeout=START_SECONDS + batch_size * (interval + 30),
            take_line=event_reader(partial(on_event, node)),
        )
        if outcome.status and _still_runs(scheduler, job_id, status):
            raise EnvkitError(
                f"Cannot look at the GPUs of {node}.",
                "It must be your job, on a GPU node that the site lets you onto. Where it does "
                f"not, the job's own record is shown by: envkit explain {shlex.quote(job_id)}",
                outcome.tail(4) or f"The probe {outcome.ending}.",
            )

    remaining = count
    while True:
        batch_size = max(1, int(BATCH_SECONDS / interval))
        if remaining is not None:
            batch_size = min(batch_size, remaining)
            remaining -= batch_size
        process.run_in_parallel([partial(sample_node, node, batch_size) for node in status.nodes])
        if remaining == 0 or not has_gpus or not _still_runs(scheduler, job_id, status):
            return
        time.sleep(interval)


def summarise(samples: Sequence[Sample]) -> list[GpuUse]:
    """Sum up the samples of each GPU."""
    by_gpu: dict[tuple[str, int, int], list[Sample]] = {}
    for sample in samples:
        by_gpu.setdefault(sample.device, []).append(sample)
    return [_summarise_gpu(by_gpu[key]) for key in sorted(by_gpu)]


def _summarise_gpu(samples: Sequence[Sample]) -> GpuUse:
    percentages = [each.use_percent for each in samples if each.use_percent is not None]
    sizes = [each.own_memory_mib for each in samples]
    return GpuUse(
        slice=samples[0].slice,
        node=samples[0].node,
        gpu=samples[0].gpu,
        name=samples[0].name,
        mean_use_percent=statistics.fmean(percentages) if percentages else None,
        peak_memory_mib=max(filter(None, sizes), default=None if None in sizes else 0),
        has_process=any(each.processes for each in samples),
    )


def _require_running(scheduler: Scheduler, job_id: str) -> JobStatus:
    status = scheduler.status(job_id)
    if status is None:
        raise UsageError(f"{scheduler.title} has no job {job_id} of yours.", "Check the number.")
    if status.state != "running":
        reason = f" ({status.reason})" if status.reason else ""
        state = f"has ended: {status.state}" if status.state in ENDED else f"is {status.state}"
        hint = "Only a running job can be watched."
        if status.state in ENDED:
            hint += f" To see how it ended: envkit explain {shlex.quote(job_id)}"
        raise EnvkitError(f"Job {job_id} {state}{reason}.", hint)
    return status


def _still_runs(scheduler: Scheduler, job_id: str, before: JobStatus) -> bool:
    """Tell whether the job still runs, and of an array, whether the same task does."""
    now = scheduler.status(job_id)
    if now is None or now.state != "running" or now.is_ending:
        return False
    return now.process_variables == before.process_variables
