"""Check how soon the site's purge reaches the environment."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.doctor.wording import counted
from envkit.sites.storage import lasting_prefix, storage_of
from envkit.sites.units import DAY

NOTICE_DAYS = 14
MAX_SAMPLED = 100


def check(context: CheckContext) -> Iterator[Finding]:
    files = _sample_files(context)
    storage = storage_of(files[0], context.site) if files and context.site else None
    if (
        not context.site
        or not storage
        or not storage.purge_days
        or context.failed("environment", "files")
    ):
        return
    dates = []
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            # Linux does not tell Python when a file was created. An installed one is not changed.
            dates.append(status.st_atime if storage.purge_clock == "access" else status.st_mtime)
    left = int(storage.purge_days - (time.time() - min(dates, default=time.time())) / DAY)
    evidence = f"{context.site.title} {storage.purge_rule} in {storage.directory}"
    if left > min(NOTICE_DAYS, storage.purge_days // 3):
        yield Finding("purge", "pass", f"The purge is {left} days away", evidence)
        return
    when = f"in {counted(left, 'day')}" if left > 0 else "at any time now"
    summary = f"The purge takes files of the environment {when}"
    yield Finding("purge", "warn", summary, evidence, _fix(context, lasting_prefix(context.site)))


def _fix(context: CheckContext, lasting: Path | None) -> Fix:
    if not context.record:
        return context.remedy
    if lasting:
        return Fix(f"{context.remedy.text} --prefix {shlex.quote(str(lasting))}")
    return Fix(f"After it: {context.remedy.text}")


def _sample_files(context: CheckContext) -> list[Path]:
    if context.record:
        return [
            context.record.path / file
            for file in context.record.sentinel_files
            if file != "bin/python"
        ]
    if not context.python or not context.entry:
        return []
    directory = context.python.directories[context.entry.package]
    return list(islice(directory.glob("*/*.py"), MAX_SAMPLED))
