"""In a job: more threads than cores."""

import os
from collections.abc import Iterator

from envkit.diagnosis.finding import Finding
from envkit.doctor.context import CheckContext
from envkit.sites.allocation import granted_cores

POOLS = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
OTHERS = ("TF_NUM_INTEROP_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def check(context: CheckContext) -> Iterator[Finding]:
    cores = granted_cores()
    if cores is None:
        return
    told = {name: int(v) for name in POOLS + OTHERS if (v := os.environ.get(name, "")).isdecimal()}
    # Untold, a pool has one thread for each core that the process may run on.
    visible = len(os.sched_getaffinity(0))
    untold = [name for name in POOLS if not told.get(name) and visible > cores]
    over = [name for name, count in told.items() if count > cores]
    if not over and not untold:
        yield Finding("threads", "pass", f"Threads stay within the job's {cores} cores")
        return
    lines = [f"{name}={told[name]}" for name in over]
    lines += [f"{name} is not set, and {visible} cores are visible" for name in untold]
    is_strict = bool(context.site and context.site.jobs.strict_threads)
    counts = dict.fromkeys([*untold, *over], max(1, cores - is_strict))
    counts |= {"TF_NUM_INTEROP_THREADS": 1} if is_strict else {}
    fix = f"export {' '.join(f'{name}={count}' for name, count in counts.items())}"
    summary = f"There would be more threads than the job's {cores} core{'s' * (cores > 1)}"
    yield Finding("threads", "warn", summary, "\n".join(lines), fix)
