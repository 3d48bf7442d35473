"""What the matrix says of this entry on these GPUs. Read from tables; nothing is run."""

import shlex
from collections.abc import Iterator

from envkit.compat.choosing import alternatives, gpu_counterpart, newest_fitting
from envkit.compat.verdict import Level, Verdict, judge
from envkit.doctor.case import Case
from envkit.doctor.finding import Finding, Status
from envkit.envs.record import EnvRecord
from envkit.locks.requests import name_of

STATUS: dict[Level, Status] = {
    Level.WORKS: "pass",
    Level.CAVEAT: "warn",
    Level.UNKNOWN: "warn",
    Level.FAILS: "fail",
}


def check(case: Case) -> Iterator[Finding]:
    target = case.target
    record = case.record
    if case.foreign and not case.entry:
        return
    build = case.entry or newest_fitting(case.matrix, "tf-gpu", target)
    verdict = judge(build, target)
    if not target.has_gpu_or_driver and verdict.level != Level.FAILS:
        if case.entry and build.is_gpu:
            which = record.name if record else "--python PATH"
            fix = f"envkit doctor {which} --quick --gpu MODEL --driver VERSION"
            yield Finding("verdict", "skip", "No GPU here for the matrix to judge", fix=fix)
        return
    name = build.title if case.foreign else build.name
    summary = f"Matrix verdict for {name} on {target}: {verdict.level}"
    status = STATUS[verdict.level]
    if not build.is_gpu and target.gpus:
        better = gpu_counterpart(case.matrix, build, target)
    else:
        others = alternatives(case.matrix, build, target) if status != "pass" else []
        verdicts = {each.name: judge(each, target) for each in others}
        others = [each for each in others if verdicts[each.name].level < verdict.level]
        # The nearest, unless it has more caveats than another.
        better = min(others, key=lambda each: _caveats(verdicts[each.name]), default=None)
    fix = shlex.join(["envkit", "create", better.name, *_options(record)]) if better else ""
    fix = case.remedy if case.foreign and status != "pass" else fix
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
