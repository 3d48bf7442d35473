"""A purge that is coming for the environment."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from envkit.doctor.case import Case
from envkit.doctor.finding import Finding
from envkit.sites.storage import lasting_prefix, storage_of
from envkit.sites.units import DAY

NOTICE_DAYS = 14
MOST_SAMPLED = 100


def check(case: Case) -> Iterator[Finding]:
    files = _sample(case)
    storage = storage_of(files[0], case.site) if files and case.site else None
    if (
        not case.site
        or not storage
        or not storage.purge_days
        or case.failed("environment", "files")
    ):
        return
    dates = []
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            # Linux does not tell Python when a file was created. An installed one is not changed.
            dates.append(status.st_atime if storage.purge_clock == "access" else status.st_mtime)
    left = int(storage.purge_days - (time.time() - min(dates, default=time.time())) / DAY)
    evidence = f"{case.site.title} {storage.purge_rule} in {storage.folder}"
    if left > min(NOTICE_DAYS, storage.purge_days // 3):
        yield Finding("purge", "pass", f"The purge is {left} days away", evidence)
        return
    lasting = lasting_prefix(case.site)
    fix = f"After it: {case.remedy}" if case.record else case.remedy
    if case.record and lasting:
        fix = f"{case.remedy} --prefix {shlex.quote(str(lasting))}"
    when = f"in {left} day{'s' * (left > 1)}" if left > 0 else "at any time now"
    yield Finding(
        "purge", "warn", f"The purge takes files of the environment {when}", evidence, fix
    )


def _sample(case: Case) -> list[Path]:
    if case.record:
        return [case.record.path / file for file in case.record.vital if file != "bin/python"]
    if not case.python or not case.build:
        return []
    folder = case.python.folders[case.build.package]
    return list(islice(folder.glob("*/*.py"), MOST_SAMPLED))
