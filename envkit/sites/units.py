"""Times and sizes, as people type them."""

import math
import re
from fractions import Fraction

from envkit.errors import UsageError

MINUTE, HOUR, DAY = 60, 3600, 86400
MEBIBYTE, GIBIBYTE = 1024**2, 1024**3
LONGEST_SECONDS = 366 * DAY
LARGEST_BYTES = 1024**5
# Slurm counts megabytes, and someone who types `--mem 16` means gigabytes.
MIN_BARE_MEGABYTES = 500

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"
_TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], 7 * DAY),
}


def parse_time(typed: str) -> int:
    """Seconds, from `2h`, `1h30`, `2 days` or any of Slurm's forms."""
    text = typed.strip().lower()
    seconds = (_clock(text) or _spelled_out(text)) if len(text) < 60 else 0
    if not 0 < seconds <= LONGEST_SECONDS:
        raise UsageError(
            f"{typed[:60]!r} is not a time between a second and a year.",
            "Write it like 45m, 2h, 1d12h, 02:00:00 or 1-00:00 (days-hours:minutes).",
        )
    return seconds


def is_ambiguous_time(typed: str) -> bool:
    """`10` and `10:00` are ten minutes to Slurm, and ten hours to many people."""
    return bool(re.fullmatch(r"[0-9]+(:[0-9]+)?", typed.strip()))


def _clock(text: str) -> int:
    match = re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})?", text)
    if not match:
        return 0
    parts = [int(part) for part in match[2].split(":")] if match[2] else []
    units = (HOUR, MINUTE, 1) if match[1] or len(parts) == 3 else (MINUTE, 1)
    return int(match[1] or 0) * DAY + sum(n * unit for n, unit in zip(parts, units, strict=False))


def _spelled_out(text: str) -> int:
    text = re.sub(r"(?<=h)([0-5][0-9])$", r"\1m", text)
    part = rf"({_NUMBER}) *([a-z]+)[ ,]*"
    parts = re.findall(part, text)
    if re.sub(part, "", text) or any(unit not in _TIME_UNITS for _, unit in parts):
        return 0
    return math.ceil(sum(Fraction(number) * _TIME_UNITS[unit] for number, unit in parts))


def clock_text(seconds: int) -> str:
    """Hours, minutes and seconds: the one form that means the same to every scheduler."""
    return f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"


def time_text(seconds: int) -> str:
    units = (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", 1))
    return next(f"{seconds // size} {name}" for name, size in units if seconds % size == 0)


def parse_memory(typed: str) -> int:
    """Bytes, in whole mebibytes. As for the schedulers, G and GB both mean 1024 cubed."""
    hint = "Write it like 8G, 7.5GB or 500M."
    match = re.fullmatch(rf"({_NUMBER}) *(?:([kmgt])(?:i?[bo]|i)?)?", typed.strip().lower())
    if match and not match[2] and 0 < Fraction(match[1]) < MIN_BARE_MEGABYTES:
        raise UsageError(f"The memory size {typed!r} has no unit.", hint)
    size = Fraction(match[1]) * 1024 ** " kmgt".index(match[2] or "m") if match else 0
    if not 0 < size <= LARGEST_BYTES:
        raise UsageError(f"{typed[:60]!r} is not a memory size.", hint)
    return math.ceil(size / MEBIBYTE) * MEBIBYTE


def memory_text(size: int) -> str:
    """Slurm takes whole numbers only."""
    return f"{size // GIBIBYTE}G" if size % GIBIBYTE == 0 else f"{math.ceil(size / MEBIBYTE)}M"
