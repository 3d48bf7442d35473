"""Read the GPUs that a scheduler lists for this job. `probes/gpu_grant.py` has the rules."""

import os
import re
from dataclasses import dataclass

import msgspec

from envkit.sites.node import DRIVER_SECONDS
from envkit.sites.schedulers import BATCH_SCHEDULERS
from envkit.system.probe import ProbeRunner

SITE_RESOURCE = "ENVKIT_GPU_RESOURCE"


@dataclass(frozen=True)
class Grant:
    """Describes the GPUs that are listed for a job, where the node's others are not hidden."""

    text: str
    """The variable that lists them, as `NAME=value`."""
    has_gpus: bool
    limits: dict[str, str] | None
    """The variables that keep a program to them. None if the site's ids are in no known form."""


def grant_variables() -> list[str]:
    """List the variables that may hold a grant."""
    names: list[str] = []
    for scheduler in BATCH_SCHEDULERS:
        if pattern := scheduler.variables.grant_pattern:
            names += [name for name in os.environ if re.fullmatch(pattern, name)]
    return sorted(names)


def read_grant(probe: ProbeRunner) -> Grant | None:
    """Return the job's grant, or None where the site lists nothing."""
    if not grant_variables():
        return None
    event = probe("gpu_grant.py", {}, DRIVER_SECONDS).first("grant")
    return msgspec.convert(event, Grant) if event else None
