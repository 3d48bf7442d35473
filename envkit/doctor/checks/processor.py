"""Check that the processor has the instructions that the framework's builds use."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.packages import needs_avx
from envkit.diagnosis.finding import Finding
from envkit.doctor.context import CheckContext


def check(context: CheckContext) -> Iterator[Finding]:
    if not context.entry or not needs_avx(context.entry):
        return
    with Path("/proc/cpuinfo").open(errors="replace") as file:
        first_cpu = dict(
            re.findall(r"^(\w[\w ]*?)\s*: (.*)", file.read(20_000).partition("\n\n")[0], re.M)
        )
    if "flags" in first_cpu and "avx" not in first_cpu["flags"].split():
        # A site's own build, or conda's, may go without. Its import then tells.
        is_wheel = context.record and not context.record.has_module_framework
        yield Finding.from_cause(
            "processor",
            "fail" if is_wheel else "warn",
            "cpu-lacks-avx",
            first_cpu.get("model name", ""),
            summary=f"This processor has no AVX, which the wheels of {context.entry.title} need",
        )
