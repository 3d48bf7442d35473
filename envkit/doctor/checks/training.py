"""Run the smoke training: on each visible GPU in turn, or on the CPU where there is none."""

from collections.abc import Iterator
from dataclasses import replace

from envkit.activation.runner import EnvRunner
from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu
from envkit.compat.selection import gpu_counterpart
from envkit.compat.verdict import Level, judge, why_no_xla
from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.checks.driver import on_a_gpu_node
from envkit.doctor.context import CheckContext
from envkit.doctor.smoke import STEPS, Smoke, name_cause, read_smoke
from envkit.doctor.smoke_run import run_smoke, steps_of
from envkit.sites.allocation import visible_devices
from envkit.system.caps import caps_advice, tight_caps

OWN_FAULT = (
    "Nothing points to the node or the environment, so the doctor's own check may be at fault"
)
REPORT_IT = Fix(
    "Try your own program. If it works, tell envkit's maintainers: envkit doctor --report FILE"
)


def check(context: CheckContext) -> Iterator[Finding]:
    entry, runner = context.loaded_entry, context.runner
    if not entry:
        return
    if context.gpu_needed_because and not entry.is_gpu:
        yield _cpu_build_for_gpu_work(context, entry)
    elif context.options.quick:
        yield _not_run("--quick was given")
    elif not runner or context.failed("environment", "processor", "package", "files"):
        yield _not_run("the environment is damaged")
    elif not entry.is_gpu or not context.driver.devices:
        yield from _without_gpu(context, entry, runner)
    elif context.failed("library"):
        yield _not_run("a CUDA library does not load")
    else:
        # One after another: sites keep GPUs in exclusive-process mode.
        for index in range(len(context.driver.devices)):
            yield _on_gpu(context, entry, runner, index)


def _cpu_build_for_gpu_work(context: CheckContext, entry: Entry) -> Finding:
    if context.foreign:
        fix = context.remedy
    elif better := gpu_counterpart(context.matrix, entry, context.target):
        fix = Fix(f"envkit create {better.name}")
    else:
        fix = Fix("envkit matrix --gpu MODEL")
    name = context.record.name if context.record else entry.title
    summary = f"{name} is a CPU build, and {context.gpu_needed_because}"
    evidence = f"It has {entry.package}."
    return Finding("training.gpu", "fail", summary, evidence, fix, "cpu-only-build")


def _without_gpu(context: CheckContext, entry: Entry, runner: EnvRunner) -> Iterator[Finding]:
    if context.foreign and context.failed("leak", "verdict"):
        yield _not_run("a fault above would stop it")
        return
    smoke = _train(context, entry, runner, None)
    if context.foreign and smoke.cause == "node-without-gpu":
        yield _not_run("this build imports only on a node with the driver", on_a_gpu_node(context))
    elif smoke.cause in ("cuda-library-missing", "cudnn-part-missing") and context.failed(
        "library"
    ):
        yield _not_run("a CUDA library does not load")
    else:
        yield _judge("training.cpu", "the CPU", smoke, context, entry, on_gpu=False)
        if entry.is_gpu:
            yield _not_run("there is no GPU here", on_a_gpu_node(context))
        else:
            yield _not_run("this is a CPU build")


def _not_run(reason: str, fix: Fix | None = None) -> Finding:
    return Finding("training.gpu", "skip", f"GPU training was not run: {reason}", fix=fix)


def _train(context: CheckContext, entry: Entry, runner: EnvRunner, gpu: str | None) -> Smoke:
    device = "CPU" if gpu is None else "GPU"
    steps = steps_of(entry, context.python.packages if context.python else {})
    no_xla = _obstacle_to_xla(context, entry) if "xla" in steps and device == "GPU" else None
    if no_xla:
        steps.remove("xla")
    report = run_smoke(entry, runner, gpu, steps, context.options.training_seconds)
    smoke = read_smoke(report, device, steps)
    if smoke.fault:
        name_cause(smoke, report, device, context.matrix)
        if tight_caps() and smoke.cause in (None, "thread-limit", "host-out-of-memory"):
            smoke.evidence.append(caps_advice())
    if no_xla:
        smoke.evidence.append(f"XLA: not run, as {no_xla}")
    return smoke


def _is_likely_the_checks_fault(
    context: CheckContext, entry: Entry, smoke: Smoke, *, on_gpu: bool
) -> bool:
    """Tell whether one step failed, unexplained, where the node and the environment look sound.

    A bad node rarely spares all the other steps, and a bad environment fails on the CPU too.
    """
    if not smoke.is_unexplained or not smoke.passed or len(smoke.failed) > 1:
        return False
    [(step, kind)] = smoke.failed.items()
    if kind == "api":
        return True
    if kind == "crash" or not on_gpu or not context.runner:
        return False
    report = run_smoke(entry, context.runner, None, [step], context.options.training_seconds)
    return read_smoke(report, "CPU", [step]).fault is None


def _obstacle_to_xla(context: CheckContext, entry: Entry) -> str | None:
    if entry.stack and (reason := why_no_xla(entry.stack, context.driver.target.driver)):
        return reason
    absent = [each.name for each in context.libraries if each.error and ".so" not in each.name]
    return f"there is no {absent[0]}" if absent else None


def _on_gpu(context: CheckContext, entry: Entry, runner: EnvRunner, index: int) -> Finding:
    device = context.driver.devices[index]
    finding_id, place = f"training.gpu.{index}", f"GPU {index} ({device.name})"
    target = replace(context.driver.target, gpus=(Gpu(device.name, device.architecture),))
    if context.failed("verdict") and judge(entry, target).level == Level.FAILS:
        summary = f"Training on {place} was not run: the matrix says that it fails there"
        return Finding(finding_id, "skip", summary)
    if any(each.id == f"gpu.{index}" and each.status == "fail" for each in context.findings):
        return Finding(finding_id, "skip", f"Training on {place} was not run: see its fault above")
    visible = visible_devices()
    smoke = _train(context, entry, runner, visible[index] if visible else str(index))
    return _judge(finding_id, place, smoke, context, entry, on_gpu=True)


def _judge(
    finding_id: str, place: str, smoke: Smoke, context: CheckContext, entry: Entry, *, on_gpu: bool
) -> Finding:
    evidence = "\n".join(smoke.evidence)
    if _is_likely_the_checks_fault(context, entry, smoke, on_gpu=on_gpu):
        [step] = smoke.failed
        summary = (
            f"Trained on {place}: {', '.join(smoke.passed)}. The {STEPS[step]} step did not run "
            f"to its end. {OWN_FAULT}"
        )
        return Finding(finding_id, "warn", summary, evidence, REPORT_IT)
    if smoke.fault:
        summary = f"Training on {place} failed: {smoke.fault}"
        if smoke.is_unexplained:
            summary += f". {OWN_FAULT}"
        return Finding(
            finding_id, "fail", summary, evidence, smoke.fix or context.remedy, smoke.cause
        )
    summary = f"Trained on {place}: {', '.join(smoke.passed)}"
    if smoke.lacking:
        summary += f" ({entry.title} lacks {', '.join(smoke.lacking)})"
    return Finding(finding_id, "pass", summary, evidence)
