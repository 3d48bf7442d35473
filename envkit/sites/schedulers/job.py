"""What the user wants of a job, and what the scheduler is then asked for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import WORD, GpuKind


@dataclass(frozen=True)
class JobOptions:
    """As typed. Whatever is None comes from the site."""

    gpus: int | None = None
    gpu_type: str | None = None
    cpus: int | None = None
    time: str | None = None
    memory: str | None = None
    memory_per_cpu: str | None = None
    partition: str | None = None
    qos: str | None = None
    account: str | None = None
    mail: str | None = None
    log_directory: str | None = None
    directives: Sequence[str] = ()


@dataclass(frozen=True)
class Resources:
    name: str
    tasks: int
    """0 if it is not an array."""
    gpus: int
    kinds: tuple[GpuKind, ...]
    """The only kinds of GPU that it may get. Empty if any will do."""
    least_capability: str | None
    cpus: int
    seconds: int
    memory: int | None
    is_memory_per_cpu: bool
    """Whether it was stated for each core. `memory` is the whole job's all the same."""
    partition: str | None
    qos: str | None
    account: str | None
    mail: str | None
    log_directory: Path | None
    """None for the folder that the job is submitted from."""
    directives: tuple[str, ...]
    warnings: tuple[str, ...]


def checked_word(option: str, typed: str | None) -> str | None:
    """Text that goes into a directive, where a space or a line's end would start another."""
    if typed is not None and not re.fullmatch(WORD, typed.strip()):
        raise UsageError(
            f"{typed[:80]!r} cannot be a job's {option}.",
            "Use letters, digits and _ @ . : + / , = - only.",
        )
    return typed and typed.strip()


def checked_directive(typed: str) -> str:
    directive = re.sub(r"^\s*#(SBATCH|\$)\s*", "", typed).strip()
    if not directive.startswith("-") or not directive.isprintable():
        raise UsageError(
            f"{typed[:80]!r} is not one directive.",
            "Give each as the scheduler takes it: --directive=--exclusive --directive='-l rocky'",
        )
    return directive


def job_name(typed: str | None, command: Sequence[str]) -> str:
    """By default, after the script that it runs."""
    scripts = [word for word in command if re.search(r"\.(py|sh|ipynb|R)$", word)]
    usual = Path(scripts[0]).stem if scripts else os.path.basename(command[0])
    # It is part of a file's name, and Grid Engine refuses one that starts with a digit.
    name = re.sub(r"[^A-Za-z0-9_.+-]+", "_", typed or usual).strip("_")[:64]
    return name if re.match("[A-Za-z]", name) else f"job{'-' * bool(name)}{name}"
