"""Parse and format times and sizes, as people type them."""

import math
import re
from fractions import Fraction

from envkit.errors import UsageError

MINUTE, HOUR, DAY = 60, 3600, 86400
MEBIBYTE, GIBIBYTE = 1024**2, 1024**3
MAX_SECONDS = 366 * DAY
MAX_BYTES = 1024**5
# Slurm counts megabytes, and someone who types `--mem 16` means gigabytes.
MIN_BARE_MEGABYTES = 500

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"
_MEMORY_UNITS = {"k": 1024, "m": MEBIBYTE, "g": GIBIBYTE, "t": 1024**4}
_TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], 7 * DAY),
}


def parse_time(text: str) -> int:
    """Parse `2h`, `1h30`, `2 days` or any of Slurm's forms into seconds."""
    normalised = text.strip().lower()
    seconds = 0
    if len(normalised) < 60:
        seconds = _parse_clock(normalised) or _parse_with_units(normalised)
    if not 0 < seconds <= MAX_SECONDS:
        raise UsageError(
            f"{text[:60]!r} is not a time between a second and a year.",
            "Write it like 45m, 2h, 1d12h, 02:00:00 or 1-00:00 (days-hours:minutes).",
        )
    return seconds


def is_ambiguous_time(text: str) -> bool:
    """Tell whether a time lacks the unit that would keep it from being misread."""
    # `10` and `10:00` are ten minutes to Slurm, and ten hours to many people.
    return bool(re.fullmatch(r"[0-9]+(:[0-9]+)?", text.strip()))


def _parse_clock(text: str) -> int:
    """Return the seconds of `[days-]hours:minutes:seconds` or a short form of it, or else 0."""
    match = re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})?", text)
    if not match:
        return 0
    days, clock = match.groups()
    parts = [int(part) for part in clock.split(":")] if clock else []
    units = (HOUR, MINUTE, 1) if days or len(parts) == 3 else (MINUTE, 1)
    return int(days or 0) * DAY + sum(n * unit for n, unit in zip(parts, units, strict=False))


def _parse_with_units(text: str) -> int:
    """Return the seconds of the likes of `1h30` and `2 days`, or else 0."""
    text = re.sub(r"(?<=h)([0-5][0-9])$", r"\1m", text)
    term = rf"({_NUMBER}) *([a-z]+)[ ,]*"
    terms = re.findall(term, text)
    if re.sub(term, "", text) or any(unit not in _TIME_UNITS for _, unit in terms):
        return 0
    return math.ceil(sum(Fraction(number) * _TIME_UNITS[unit] for number, unit in terms))


def clock_text(seconds: int) -> str:
    """Format seconds as HH:MM:SS, the one form that means the same to every scheduler."""
    return f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"


def time_text(seconds: int) -> str:
    """Format seconds for people, in the largest unit that divides them."""
    units = (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", 1))
    return next(f"{seconds // size} {name}" for name, size in units if seconds % size == 0)


def parse_memory(text: str) -> int:
    """Parse a size into bytes, rounded up to mebibytes. As for schedulers, G and GB mean GiB."""
    hint = "Write it like 8G, 7.5GB or 500M."
    size = Fraction(0)
    if match := re.fullmatch(rf"({_NUMBER}) *(?:([kmgt])(?:i?[bo]|i)?)?", text.strip().lower()):
        number, unit = Fraction(match[1]), match[2]
        if not unit and 0 < number < MIN_BARE_MEGABYTES:
            raise UsageError(f"The memory size {text!r} has no unit.", hint)
        size = number * _MEMORY_UNITS[unit or "m"]
    if not 0 < size <= MAX_BYTES:
        raise UsageError(f"{text[:60]!r} is not a memory size.", hint)
    return math.ceil(size / MEBIBYTE) * MEBIBYTE


def memory_text(size: int) -> str:
    """Format bytes as whole gibibytes or mebibytes, as Slurm takes no fractions."""
    if size % GIBIBYTE == 0:
        return f"{size // GIBIBYTE}G"
    return f"{math.ceil(size / MEBIBYTE)}M"
