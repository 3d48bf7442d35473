"""envkit watch"""

import re
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import UsageError

if TYPE_CHECKING:
    from envkit.jobs.watch import GpuUse, Sample

SAMPLES_IN_A_SCRIPT = 5
IDLE_SAMPLES = 5
WHY_NOT = "It may still be starting, be training on the CPU, or use fewer GPUs than it has."


def watch(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's id.", show_default=False)],
    site: options.SiteOption = None,
    interval: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="Between samples.")
    ] = 2,
    count: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Samples to take. Default: until Ctrl-C on a terminal, else 5.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show whether a job is using its GPUs. Exits 1 if one sits idle, or it has none."""
    from envkit.jobs import watch as workflow
    from envkit.sites.schedulers import SCHEDULERS

    job = job.strip()
    if not re.fullmatch(r"[0-9]{1,12}([_.][0-9]{1,9})?", job):
        raise UsageError(f"{job[:60]!r} is not a job's id.", "Give its number, like 123 or 123_4.")
    scheduler = SCHEDULERS[options.the_site(site).scheduler]
    if count is None and (as_json or not sys.stdout.isatty()):
        count = SAMPLES_IN_A_SCRIPT
    samples: list[Sample] = []
    recent: dict[tuple[str, int], list[Sample]] = {}
    warned = set()

    def on_sample(sample: "Sample") -> None:
        samples.append(sample)
        place = (sample.node, sample.gpu)
        recent[place] = [*recent.get(place, ()), sample][-IDLE_SAMPLES:]
        if as_json:
            return
        _print_sample(sample)
        [lately] = workflow.summarise(recent[place])
        if not lately.is_idle:
            warned.discard(place)
        elif len(recent[place]) == IDLE_SAMPLES and place not in warned and not count:
            warned.add(place)
            output.warn(_conclusion(lately))

    try:
        workflow.watch(scheduler, job, interval, count, on_sample)
    except KeyboardInterrupt:
        if not samples:
            raise
    raise typer.Exit(_conclude(job, samples, workflow.summarise(samples), as_json))


def _conclude(job: str, samples: "list[Sample]", uses: "list[GpuUse]", as_json: bool) -> int:
    is_ok = bool(uses) and not any(use.is_idle for use in uses)
    if as_json:
        gpus = [vars(use) | {"idle": use.is_idle} for use in uses]
        output.print_json({"ok": is_ok, "job": job, "gpus": gpus, "samples": samples})
    elif not uses:
        output.warn(f"No GPU is in use: none of the job's processes is on one. {WHY_NOT}")
    for use in () if as_json else uses:
        (output.warn if use.is_idle else output.say)(_conclusion(use))
    return 0 if is_ok else 1


def _print_sample(sample: "Sample") -> None:
    use = "  ? " if sample.use_percent is None else f"{sample.use_percent:3}%"
    memory = "" if sample.memory_mib is None else f"{sample.memory_mib:6}/{sample.total_mib} MiB"
    owners = ", ".join(f"{each.pid} {each.command}" for each in sample.processes)
    clock = time.strftime("%H:%M:%S", time.localtime(sample.time))
    line = f"{clock}  {sample.node} GPU {sample.gpu}  {use} {memory}  {owners or 'no process'}"
    typer.echo(line[: output.width()])


def _conclusion(use: "GpuUse") -> str:
    gpu = f"GPU {use.gpu} on {use.node} ({use.name})"
    if not use.has_process:
        return f"{gpu} is idle: none of the job's processes is on it. {WHY_NOT}"
    held = f"the job holds {use.peak_memory_mib} MiB of it"
    if use.mean_use_percent is None:
        return f"{gpu} does not tell how busy it is; {held}."
    if use.is_idle:
        return (
            f"{gpu} is idle: {use.mean_use_percent:.0f}% busy, though {held}. The job may be "
            "waiting for its input, or compiling kernels."
        )
    return f"{gpu} is in use: {use.mean_use_percent:.0f}% busy on average, and {held}."
