"""Name the processors that envkit builds environments for, as conda does."""

import platform
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, Literal

from envkit.errors import UsageError

# The table of GPUs is read with the types of `entry.py`, which imports this module.
if TYPE_CHECKING:
    from envkit.compat.gpus import Gpu

Platform = Literal["linux-64", "linux-aarch64"]
X86: Final = "linux-64"
ARM: Final = "linux-aarch64"
MACHINES: dict[Platform, str] = {X86: "x86_64", ARM: "aarch64"}
"""As `uname -m` and wheels' tags have them."""
_SPELLINGS: dict[str, Platform] = {
    **dict.fromkeys(["64", "x86", "x86-64", "x64", "amd64"], X86),
    **dict.fromkeys(["aarch64", "arm", "arm64"], ARM),
}


def host_platform() -> Platform:
    """Return this machine's platform. A laptop that builds nothing is shown the usual one."""
    return ARM if (platform.system(), platform.machine()) == ("Linux", "aarch64") else X86


def other_machine(platform_name: Platform) -> str:
    """Return what `uname -m` prints on the processor that a platform is not for."""
    [other] = set(MACHINES.values()) - {MACHINES[platform_name]}
    return other


def parse_platform(text: str) -> Platform:
    """Parse a platform as conda, Docker or `uname -m` spells it."""
    spelling = text.strip().lower().replace("_", "-").removeprefix("linux").lstrip("-/")
    if spelling not in _SPELLINGS:
        raise UsageError(f"There is no platform {text[:40]!r}.", f"Use {X86} or {ARM}.")
    return _SPELLINGS[spelling]


def platform_for(typed: str | None, gpus: Sequence["Gpu"]) -> Platform:
    """Return the platform that is typed, else the one that some GPUs imply, else this machine's."""
    if typed is not None:
        return parse_platform(typed)
    return ARM if gpus and all(gpu.has_arm_host for gpu in gpus) else host_platform()
