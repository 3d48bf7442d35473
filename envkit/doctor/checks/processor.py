"""The instructions that the framework's builds use."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.packages import ecosystem_of
from envkit.compat.versions import is_older
from envkit.doctor.case import Case
from envkit.doctor.finding import Finding
from envkit.doctor.logs.rules import fix_for


def check(case: Case) -> Iterator[Finding]:
    since = case.build and ecosystem_of(case.build).needs_avx_from
    if not case.build or not since or is_older(case.build.version, since):
        return
    with Path("/proc/cpuinfo").open(errors="replace") as file:
        first = dict(
            re.findall(r"^(\w[\w ]*?)\s*: (.*)", file.read(20_000).partition("\n\n")[0], re.M)
        )
    if "flags" in first and "avx" not in first["flags"].split():
        # A site's own build, or conda's, may go without. Its import then tells.
        is_wheel = case.record and not case.record.has_module_framework
        yield Finding(
            "processor",
            "fail" if is_wheel else "warn",
            f"This processor has no AVX, which the wheels of {case.build.title} need",
            first.get("model name", ""),
            fix_for("cpu-lacks-avx"),
        )
