"""The instructions that the framework's builds use."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.packages import needs_avx
from envkit.doctor.case import Case
from envkit.doctor.finding import Finding
from envkit.doctor.logs.rules import fix_for


def check(case: Case) -> Iterator[Finding]:
    if not case.build or not needs_avx(case.build):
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
