"""The GPUs that Grid Engine lists for this job. `probes/gpu_grant.py` has the rules."""

import os
from dataclasses import dataclass

import msgspec

from envkit.sites.node import DRIVER_SECONDS
from envkit.system.probe import ProbeRunner

SITE_RESOURCE = "ENVKIT_GPU_RESOURCE"


@dataclass(frozen=True)
class Grant:
    text: str
    """The variable that lists them, as `NAME=value`."""
    has_gpus: bool
    limits: dict[str, str] | None
    """The variables that keep a program to them. None if the site's ids are in no known form."""


def grant_variables() -> list[str]:
    """List the variables that may hold a grant."""
    return sorted(name for name in os.environ if name == "SGE_GPU" or name.startswith("SGE_HGR_"))


def read_grant(probe: ProbeRunner) -> Grant | None:
    """Return the job's grant, or None where the site lists nothing."""
    if not grant_variables():
        return None
    event = probe("gpu_grant.py", {}, DRIVER_SECONDS).first("grant")
    return msgspec.convert(event, Grant) if event else None
