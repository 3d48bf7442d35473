"""Check an environment of envkit's for missing or altered files."""

import os
from collections.abc import Iterator

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.envs import catalog
from envkit.envs.cuda_home import outdated_files
from envkit.envs.damage import Damage, quick_damage
from envkit.envs.state import missing_files

MAX_SHOWN = 4


def check(context: CheckContext) -> Iterator[Finding]:
    record = context.record
    if not record or context.failed("image", "environment", "package"):
        return
    base = record.base and catalog.at_path(record.base.path)
    if base and (lost := missing_files(base)):
        fix = Fix(f"Ask its maintainer to run: envkit repair {catalog.reference_to(base)}")
        yield Finding("files", "fail", f"{base.path} has lost files", lost[0], fix)
        return
    damage = Damage(missing_files(record)) if context.options.quick else quick_damage(record)
    # CUDA's files have findings of their own.
    stems = tuple(soname.partition(".so")[0] + ".so" for soname in record.entry.libraries)
    missing = [file for file in damage.missing if not os.path.basename(file).startswith(stems)]
    if missing or damage.altered:
        lines = [f"missing: {file}" for file in missing[:MAX_SHOWN]]
        lines += [f"altered: {file}" for file in damage.altered[:MAX_SHOWN]]
        amount = f"at least {damage}" if context.options.quick else str(damage)
        summary = f"{record.name} has {amount}"
        # An edit may be meant.
        yield Finding(
            "files", "fail" if missing else "warn", summary, "\n".join(lines), context.remedy
        )
    elif outdated := outdated_files(record.path):
        summary = (
            f"{record.name} was made by an earlier envkit: cuDNN may abort on some nodes, or "
            "other programs get conda's libstdc++"
        )
        lines = [f"outdated: {file}" for file in outdated]
        yield Finding("files", "warn", summary, "\n".join(lines), context.remedy)
    elif not context.options.quick and not damage:
        yield Finding("files", "pass", "No file is missing or has been written to")
