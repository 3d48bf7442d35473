"""Rehearse an environment's GPU code on the stand-in: all of it runs, and no number is checked."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envkit.activation.gpu_guard import GUARD
from envkit.activation.runner import EnvRunner, entrance_of
from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, parse_gpu
from envkit.compat.verdict import Level, Target, judge
from envkit.doctor.smoke import STEPS, read_smoke
from envkit.doctor.smoke_run import run_smoke, steps_of
from envkit.envs.image import extract
from envkit.envs.record import EnvRecord
from envkit.inspection.cuda_libraries import load_libraries
from envkit.inspection.python import describe_python
from tests.gpu_stand_in import StandIn, build_stand_in

# Frameworks pick other kernels and another code generator from Ampere on, so take one of each.
GPUS = ("V100", "A100")
DRIVER = {"SIMULATED_GPU_DRIVER": "580.95.05", "SIMULATED_GPU_CUDA": "13000"}
SECONDS = 900
# A step's work must reach one of these. JAX's LSTM is a loop of its own kernels.
REQUIRED_CALLS = {
    "a kernel": {"cuLaunchKernel", "cuLaunchKernelEx", "cudaLaunchKernel", "__cudaLaunchKernel"},
    "cuDNN's convolution": {"cudnnConvolutionBackwardFilter", "cudnnBackendExecute"},
    "cuDNN's LSTM": {
        "cudnnRNNBackwardWeights",
        "cudnnRNNBackwardWeightsEx",
        "cudnnRNNBackwardWeights_v8",
    },
}


class RehearsalError(Exception):
    """Report that the GPU code did not run to its end on the stand-in."""

    pass


def gpus_for(entry: Entry) -> list[Gpu]:
    """List the GPUs to rehearse on: those of `GPUS` on which the entry does not fail."""
    gpus = map(parse_gpu, GPUS)
    return [gpu for gpu in gpus if judge(entry, Target((gpu,))).level != Level.FAILS]


def rehearse(record: EnvRecord, gpus: list[Gpu], work: Path) -> list[str]:
    """Run the smoke training and the jobs' guard on each GPU. Return the steps that ran."""
    with tempfile.TemporaryDirectory(prefix="rehearsal-", dir=work) as temporary:
        directory = Path(temporary)
        isolated = {"HOME": temporary, "PYTHONDONTWRITEBYTECODE": "1"}
        script, entrance = record.path / "activate", entrance_of(record, record.path)
        runner = EnvRunner(record.path, script, directory, isolated, entrance=entrance)
        python = describe_python(runner.python, runner.all_variables)
        if python is None:
            raise RehearsalError("its Python does not start")
        steps = steps_of(record.entry, python.packages)
        libraries = load_libraries(record.entry, runner)
        files = record.path
        if record.packed:
            # The stand-in is modelled on the real libraries, which this process cannot see.
            files = directory / "extracted"
            extract(record, ["*"], files, literal=False)
            libraries = [
                replace(each, path=each.path.replace(str(runner.contents), str(files)))
                for each in libraries
                if each.path
            ]
        stand_in = build_stand_in(directory, files, libraries, record.entry.stack)
        for gpu in gpus:
            node = isolated | DRIVER | {"SIMULATED_GPU_ARCHITECTURE": str(gpu.architecture)}
            with_driver = replace(runner, variables=node | stand_in.driver_variables)
            on_stand_in = replace(runner, variables=node | stand_in.variables)
            faults = [
                *_library_faults(record, with_driver),
                *_guard_faults(record, with_driver),
                *_training_faults(record.entry, on_stand_in, steps, stand_in),
            ]
            if faults:
                raise RehearsalError("\n".join([f"on {gpu}:", *faults]))
    return steps


def _library_faults(record: EnvRecord, runner: EnvRunner) -> Iterator[str]:
    """Load the real libraries beside a driver that has no unversioned libcuda.so."""
    for library in load_libraries(record.entry, runner):
        if library.error or library.needs_driver:
            yield f"{library.name} does not load: {library.error}"


def _guard_faults(record: EnvRecord, runner: EnvRunner) -> Iterator[str]:
    for visible, status in (("0", 0), ("", 1)):
        job = replace(runner, variables={**runner.variables, "CUDA_VISIBLE_DEVICES": visible})
        outcome = job.run([job.program, record.path / GUARD, "1"], SECONDS)
        if outcome.status != status or "Traceback" in outcome.output:
            yield f"with CUDA_VISIBLE_DEVICES={visible!r} the guard {outcome.ending}"
            yield outcome.output


def _training_faults(
    entry: Entry, runner: EnvRunner, steps: list[str], stand_in: StandIn
) -> Iterator[str]:
    stand_in.take_calls()
    report = run_smoke(entry, runner, "0", steps, SECONDS)
    smoke = read_smoke(report, "GPU", steps)
    if smoke.fault is None:
        yield "the doctor would pass a training on the stand-in"
    # A step judges its numbers last. Leftovers in memory may even pass for Keras's falling loss.
    ended = [
        step for step in steps if smoke.failed.get(step) == "numbers" or STEPS[step] in smoke.passed
    ]
    if ended != steps:
        unfinished = [step for step in steps if step not in ended]
        yield f"these steps did not run to their end: {unfinished}"
        yield from smoke.evidence
        yield report.outcome.tail(15)
    called = stand_in.take_calls()
    for target, functions in REQUIRED_CALLS.items():
        is_expected = target != "cuDNN's LSTM" or entry.framework.short != "jax"
        if is_expected and not functions & called:
            yield f"the training never reached {target}"
