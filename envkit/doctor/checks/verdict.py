"""What the matrix says of this entry on these GPUs. Read from tables; nothing is run."""

import shlex
from collections.abc import Iterator

from envkit.compat.selection import alternatives, gpu_counterpart, newest_fitting
from envkit.compat.verdict import Level, Verdict, judge
from envkit.diagnosis.finding import Finding, Status
from envkit.doctor.context import CheckContext
from envkit.envs.record import EnvRecord
from envkit.locks.names import name_of

STATUS: dict[Level, Status] = {
    Level.WORKS: "pass",
    Level.CAVEAT: "warn",
    Level.UNKNOWN: "warn",
    Level.FAILS: "fail",
}


def check(context: CheckContext) -> Iterator[Finding]:
    target = context.target
    record = context.record
    if context.foreign and not context.entry:
        return
    entry = context.entry or newest_fitting(context.matrix, "tf-gpu", target)
    verdict = judge(entry, target)
    if not target.has_gpu_or_driver and verdict.level != Level.FAILS:
        if context.entry and entry.is_gpu:
            which = record.name if record else "--python PATH"
            fix = f"envkit doctor {which} --quick --gpu MODEL --driver VERSION"
            yield Finding("verdict", "skip", "No GPU here for the matrix to judge", fix=fix)
        return
    name = entry.title if context.foreign else entry.name
    summary = f"Matrix verdict for {name} on {target}: {verdict.level}"
    status = STATUS[verdict.level]
    if not entry.is_gpu and target.gpus:
        better = gpu_counterpart(context.matrix, entry, target)
    else:
        others = alternatives(context.matrix, entry, target) if status != "pass" else []
        verdicts = {each.name: judge(each, target) for each in others}
        others = [each for each in others if verdicts[each.name].level < verdict.level]
        # The nearest, unless it has more caveats than another.
        better = min(others, key=lambda each: _caveats(verdicts[each.name]), default=None)
    fix = shlex.join(["envkit", "create", better.name, *_options(record)]) if better else ""
    fix = context.remedy if context.foreign and status != "pass" else fix
    if status == "fail" and not fix:
        fix = "Ask for another kind of GPU; `envkit matrix --gpu MODEL` shows what runs on each."
    yield Finding("verdict", status, summary, "\n".join(verdict.deciding), fix)


def _caveats(verdict: Verdict) -> int:
    return sum(level != Level.WORKS for level, _ in verdict.reasons)


def _options(record: EnvRecord | None) -> list[str]:
    """Its packages go by name, as another release may need other versions."""
    if record is None:
        return []
    packages = (each if "://" in each else name_of(each) for each in record.requested)
    return ["--prefix", record.prefix, *(word for each in packages for word in ("--with", each))]
