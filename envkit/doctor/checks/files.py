"""Files of an environment of envkit's that are missing or altered."""

import os
from collections.abc import Iterator

from envkit.doctor.case import Case
from envkit.doctor.finding import Finding
from envkit.envs import catalog
from envkit.envs.cuda_home import outdated_files
from envkit.envs.verifying import Damage, quick_damage

MOST_SHOWN = 4


def check(case: Case) -> Iterator[Finding]:
    record = case.record
    if not record or case.failed("environment", "package"):
        return
    base = record.base and catalog.at_path(record.base.path)
    if base and (lost := base.missing):
        fix = f"Ask its maintainer to run: envkit repair {base.name}"
        yield Finding("files", "fail", f"{base.path} has lost files", lost[0], fix)
        return
    damage = Damage(record.missing) if case.quick else quick_damage(record)
    # CUDA's files have findings of their own.
    stems = tuple(soname.partition(".so")[0] + ".so" for soname in record.entry.libraries)
    missing = [file for file in damage.missing if not os.path.basename(file).startswith(stems)]
    if missing or damage.altered:
        lines = [f"missing: {file}" for file in missing[:MOST_SHOWN]]
        lines += [f"altered: {file}" for file in damage.altered[:MOST_SHOWN]]
        summary = f"{record.name} has {'at least ' * case.quick}{damage}"
        # An edit may be meant.
        yield Finding(
            "files", "fail" if missing else "warn", summary, "\n".join(lines), case.remedy
        )
    elif outdated := outdated_files(record.path):
        summary = (
            f"{record.name} was made by an earlier envkit: cuDNN may abort on some nodes, or "
            "other programs get conda's libstdc++"
        )
        lines = [f"outdated: {file}" for file in outdated]
        yield Finding("files", "warn", summary, "\n".join(lines), case.remedy)
    elif not case.quick and not damage:
        yield Finding("files", "pass", "No file is missing or has been written to")
