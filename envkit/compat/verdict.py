"""Judge whether an entry runs on a target, from the tables alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from envkit.compat.entry import Entry, GpuCode, Stack
from envkit.compat.gpus import Gpu, capability_text, unknown_gpu_advice
from envkit.compat.nvidia import nvidia
from envkit.compat.packages import gpu_faults
from envkit.compat.platforms import ARM
from envkit.compat.versions import is_older, numbers, series


class Level(IntEnum):
    """Rank verdicts from best to worst."""

    WORKS = 0
    CAVEAT = 1
    UNKNOWN = 2
    FAILS = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Target:
    """Describe the node that an environment is to run on. Any part may be unknown."""

    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    glibc: str | None = None

    @property
    def has_gpu_or_driver(self) -> bool:
        return bool(self.gpus or self.driver)

    def over(self, here: "Target") -> "Target":
        """Fill in what this target leaves open from `here`, the current node.

        A GPU or driver that the user names is on another node, so this node's do not apply.
        """
        node = self if self.has_gpu_or_driver else here
        return Target(node.gpus, node.driver, self.glibc or here.glibc)

    def __str__(self) -> str:
        parts = [str(gpu) for gpu in self.gpus]
        if self.driver:
            parts.append(f"driver {self.driver}")
        if self.glibc:
            parts.append(f"glibc {self.glibc}")
        return ", ".join(parts)


Reason = tuple[Level, str]


@dataclass(frozen=True)
class Verdict:
    """Hold the reasons why an entry does or does not run. The worst one decides."""

    reasons: tuple[Reason, ...]
    """Worst first."""

    @property
    def level(self) -> Level:
        return self.reasons[0][0]

    @property
    def deciding(self) -> list[str]:
        """List the texts of the reasons at the verdict's own level."""
        return [text for level, text in self.reasons if level == self.level]


def judge(entry: Entry, target: Target) -> Verdict:
    """Judge whether an entry runs on a target, with all of the target's GPUs."""
    return _verdict_from(_reasons(entry, target))


def judge_nodes(entry: Entry, nodes: Sequence[Target]) -> Verdict:
    """Judge an entry on several kinds of node.

    A job can avoid the kinds that fail, so their failures are caveats unless every kind fails.
    """
    verdicts = [judge(entry, node) for node in nodes]
    reasons = [reason for verdict in verdicts for reason in verdict.reasons]
    if any(verdict.level != Level.FAILS for verdict in verdicts):
        reasons = [_without_failure(reason) for reason in reasons]
    return _verdict_from(reasons)


def _without_failure(reason: Reason) -> Reason:
    level, text = reason
    if level == Level.FAILS:
        return Level.CAVEAT, text
    return reason


def _verdict_from(reasons: Iterable[Reason]) -> Verdict:
    return Verdict(tuple(sorted(dict.fromkeys(reasons), key=lambda reason: -reason[0])))


def usable_entries(entries: Iterable[Entry], target: Target) -> list[Entry]:
    """List the entries that can be installed and do not fail, in the order given."""
    return [
        entry
        for entry in entries
        if entry.is_installable and judge(entry, target).level != Level.FAILS
    ]


def _host_reasons(entry: Entry, target: Target) -> Iterator[Reason]:
    if target.glibc and is_older(target.glibc, entry.glibc):
        yield Level.FAILS, f"It needs glibc {entry.glibc}, and the system has {target.glibc}."
    elif target.glibc:
        yield Level.WORKS, f"glibc {target.glibc} meets the floor of {entry.glibc}."
    for gpu in target.gpus:
        if gpu.has_arm_host and entry.platform != ARM:
            yield Level.FAILS, f"{gpu} comes with an Arm processor, which needs --platform {ARM}."


def _reasons(entry: Entry, target: Target) -> Iterator[Reason]:
    yield from _host_reasons(entry, target)
    if not entry.code or not entry.stack:
        level = Level.CAVEAT if target.gpus else Level.WORKS
        yield level, f"{entry.name} is a CPU build: it needs no driver, and never uses a GPU."
        return
    if not target.has_gpu_or_driver:
        yield Level.UNKNOWN, "Neither a GPU nor a driver is known. Name them: --gpu, --driver."
    for gpu in target.gpus:
        if gpu.architecture is None:
            yield Level.UNKNOWN, f"The GPU {gpu.name!r} is not known. {unknown_gpu_advice(gpu)}"
            continue
        yield from _wheel_reasons(entry, entry.code, gpu, gpu.architecture)
        yield from _library_reasons(entry.stack, gpu, gpu.architecture)
        yield from _gpu_driver_reasons(entry.stack, gpu, target.driver)
    if not target.gpus:
        oldest = max(min(entry.code.native + entry.code.ptx), min(entry.stack.cudnn_native))
        yield Level.WORKS, f"It needs a GPU of capability {capability_text(oldest)} or later."
    yield _cuda_driver_reason(series(entry.stack.cuda), target.driver)
    if reason := why_no_xla(entry.stack, target.driver):
        yield (
            Level.WORKS,
            f"XLA, which is off unless a program asks for it, will not run: {reason}.",
        )


def why_no_xla(stack: Stack, driver: str | None) -> str | None:
    """Explain why XLA cannot run with the driver, or return None if it can.

    A ptxas from a later major version than the libraries needs that version's driver.
    """
    if not driver or not stack.ptxas or numbers(stack.ptxas)[0] <= numbers(stack.cuda)[0]:
        return None
    needed = nvidia().drivers_for(stack.ptxas)
    if needed and is_older(driver, needed[0]):
        return f"ptxas {stack.ptxas} needs driver {needed[0]}"
    return None


def best_native(native: Sequence[int], architecture: int) -> int | None:
    """Return the newest of the `native` architectures whose code runs on a GPU, if any.

    Native code runs within its major capability, on an equal or higher minor.
    """
    usable = [each for each in native if each // 10 == architecture // 10 and each <= architecture]
    return max(usable, default=None)


def _wheel_reasons(entry: Entry, code: GpuCode, gpu: Gpu, architecture: int) -> Iterator[Reason]:
    title, native = entry.title, best_native(code.native, architecture)
    if native in code.mostly_ptx:
        yield (
            Level.WORKS,
            f"{title} has code for {gpu}; most kernels are compiled on first use, then cached.",
        )
    elif native:
        yield Level.WORKS, f"{title} has native code for {gpu}."
    elif reason := _known_fault(entry, gpu):
        yield Level.FAILS, f"{title} does not run on {gpu}: {reason}."
    elif any(ptx <= architecture for ptx in code.ptx):
        yield (
            Level.CAVEAT,
            f"{title} has no native code for {gpu}. The driver must compile it from PTX, which "
            "can take many minutes the first time and does not always succeed.",
        )
    else:
        built_for = ", ".join(map(capability_text, code.native))
        yield Level.FAILS, f"{title} has no code for {gpu}: it was built for {built_for}."


def _known_fault(entry: Entry, gpu: Gpu) -> str | None:
    has_old_ptxas = entry.stack is not None and _has_old_ptxas(entry.stack, gpu)
    for fault in gpu_faults(entry):
        if fault.only_with_old_ptxas and not has_old_ptxas:
            continue
        if gpu.capability in fault.capabilities:
            return fault.reason
    return None


def _has_old_ptxas(stack: Stack, gpu: Gpu) -> bool:
    return bool(stack.ptxas and gpu.facts and is_older(stack.ptxas, gpu.facts.first_cuda))


def _library_reasons(stack: Stack, gpu: Gpu, architecture: int) -> Iterator[Reason]:
    cudnn = f"cuDNN {stack.cudnn}"
    if best_native(stack.cudnn_native, architecture):
        yield Level.WORKS, f"{cudnn} has native code for {gpu}."
    elif architecture < min(stack.cudnn_native):
        oldest = capability_text(min(stack.cudnn_native))
        yield Level.FAILS, f"{cudnn} has no code for {gpu}: it starts at {oldest}."
    elif stack.newer_gpus_fail:
        yield (
            Level.FAILS,
            f"CUDA {series(stack.cuda)} and {cudnn} predate {gpu}: the GPU is listed, then "
            "matrix products and convolutions fail or give wrong numbers.",
        )
    else:
        yield Level.CAVEAT, f"{cudnn} has no native code for {gpu}, and relies on PTX."
    if gpu.facts is None:
        yield Level.UNKNOWN, f"envkit's table of GPUs does not have {gpu}."
    elif _has_old_ptxas(stack, gpu):
        yield Level.CAVEAT, f"ptxas {stack.ptxas} cannot compile for {gpu}, so XLA may fail."


def _gpu_driver_reasons(stack: Stack, gpu: Gpu, driver: str | None) -> Iterator[Reason]:
    if gpu.facts is None:
        return
    first, last = gpu.facts.first_driver, gpu.facts.last_driver
    needed = nvidia().drivers_for(stack.cuda)
    if last and needed and is_older(last, needed[0]):
        yield (
            Level.FAILS,
            f"Drivers for {gpu} end at {last}, and CUDA {series(stack.cuda)} needs {needed[0]}.",
        )
    elif last and driver and numbers(driver)[0] > numbers(last)[0]:
        yield Level.FAILS, f"Driver {driver} does not run {gpu}: its last branch is {last}."
    elif driver and is_older(driver, first):
        yield Level.FAILS, f"Driver {driver} predates {gpu}, which needs {first} or later."
    elif last and needed and not driver and is_older(last, needed[1]):
        yield _cuda_driver_reason(series(stack.cuda), last)


def _cuda_driver_reason(cuda: str, driver: str | None) -> Reason:
    needed = nvidia().drivers_for(cuda)
    if needed is None:
        return Level.UNKNOWN, f"envkit's table of drivers does not have CUDA {cuda}."
    oldest, full = needed
    if driver is None:
        return Level.WORKS, f"The driver was not checked: CUDA {cuda} needs {oldest} or later."
    if is_older(driver, oldest):
        return Level.FAILS, f"Driver {driver} is too old: CUDA {cuda} needs {oldest} or later."
    if is_older(driver, full):
        return (
            Level.CAVEAT,
            f"Driver {driver} runs CUDA {cuda} through minor-version compatibility. Below "
            f"{full}, kernels compile more slowly and some PTX may be refused.",
        )
    return Level.WORKS, f"Driver {driver} runs CUDA {cuda}, which needs {full} or later."
