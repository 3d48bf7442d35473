"""Check that a job would start no more threads than it has cores."""

import os
from collections.abc import Iterator

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.doctor.wording import counted
from envkit.sites.allocation import granted_cores

MAIN_POOLS = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
OTHER_POOLS = ("TF_NUM_INTEROP_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def check(context: CheckContext) -> Iterator[Finding]:
    cores = granted_cores()
    if cores is None:
        return
    settings = {
        name: int(v)
        for name in MAIN_POOLS + OTHER_POOLS
        if (v := os.environ.get(name, "")).isdecimal()
    }
    # Without a setting, a pool has one thread for each core that the process may run on.
    visible = len(os.sched_getaffinity(0))
    unset = [name for name in MAIN_POOLS if not settings.get(name) and visible > cores]
    too_high = [name for name, count in settings.items() if count > cores]
    if not too_high and not unset:
        yield Finding("threads", "pass", f"Threads stay within the job's {cores} cores")
        return
    lines = [f"{name}={settings[name]}" for name in too_high]
    lines += [f"{name} is not set, and {visible} cores are visible" for name in unset]
    if context.site and context.site.jobs.strict_threads:
        counts = dict.fromkeys([*unset, *too_high], max(1, cores - 1))
        counts["TF_NUM_INTEROP_THREADS"] = 1
    else:
        counts = dict.fromkeys([*unset, *too_high], max(1, cores))
    fix = Fix(f"export {' '.join(f'{name}={count}' for name, count in counts.items())}")
    summary = f"There would be more threads than the job's {counted(cores, 'core')}"
    yield Finding("threads", "warn", summary, "\n".join(lines), fix)
