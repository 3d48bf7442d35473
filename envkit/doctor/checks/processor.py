"""The instructions that the framework's builds use."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.packages import needs_avx
from envkit.diagnosis.finding import Finding
from envkit.diagnosis.rules import fix_for
from envkit.doctor.context import CheckContext


def check(context: CheckContext) -> Iterator[Finding]:
    if not context.build or not needs_avx(context.build):
        return
    with Path("/proc/cpuinfo").open(errors="replace") as file:
        first = dict(
            re.findall(r"^(\w[\w ]*?)\s*: (.*)", file.read(20_000).partition("\n\n")[0], re.M)
        )
    if "flags" in first and "avx" not in first["flags"].split():
        # A site's own build, or conda's, may go without. Its import then tells.
        is_wheel = context.record and not context.record.has_module_framework
        yield Finding(
            "processor",
            "fail" if is_wheel else "warn",
            f"This processor has no AVX, which the wheels of {context.build.title} need",
            first.get("model name", ""),
            fix_for("cpu-lacks-avx"),
        )
