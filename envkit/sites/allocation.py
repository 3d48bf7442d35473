"""Read what the scheduler gave this job from its environment variables."""

import os
import socket

from envkit.sites.grant import Grant
from envkit.sites.schedulers import BATCH_SCHEDULERS, UNSUPPORTED_JOB_ID_VARIABLES

_VARIABLES = [scheduler.variables for scheduler in BATCH_SCHEDULERS]
# The schedulers' variables that a bug report shows.
REPORTED_VARIABLES = tuple(name for variables in _VARIABLES for name in variables.reported)


def visible_devices() -> list[str] | None:
    """List the entries of CUDA_VISIBLE_DEVICES, or return None if it is unset and hides nothing."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return None
    # To a job that has no GPU, older Slurm says NoDevFiles, and some Grid Engines undefined.
    if value.strip() in ("", "-1", "NoDevFiles", "undefined"):
        return []
    return value.split(",")


def is_in_job() -> bool:
    """Tell whether this process is part of a batch job."""
    names = [*(variables.job_id for variables in _VARIABLES), *UNSUPPORTED_JOB_ID_VARIABLES]
    return any(map(_value, names))


def scheduler_names_gpus() -> bool:
    """Tell whether this job's scheduler would have set a variable for any GPU that it granted."""
    return any(
        _value(each.variables.job_id) for each in BATCH_SCHEDULERS if each.sets_visible_devices
    )


def node_name() -> str:
    """Return this node's name as the scheduler knows it, or else the host's name."""
    names = (_value(variables.node) for variables in _VARIABLES)
    return next(filter(None, names), None) or socket.gethostname()


def granted_cores() -> int | None:
    """Return the number of cores that this job has on this node, or None outside a job."""
    if not is_in_job():
        return None
    for variables in _VARIABLES:
        for count in (_value(variables.cores), _value(variables.cores_on_node)):
            if count.isdecimal():
                return int(count)
    return None


def granted_gpus_variable(grant: Grant | None) -> str | None:
    """Return the variable that shows this job was given GPUs, as `NAME=value`."""
    if grant:
        return grant.text if grant.has_gpus else None
    names = []
    for variables in _VARIABLES:
        names += [name for name in variables.gpu_lists if _value(name)]
        for name in variables.gpu_counts:
            # A count may follow a type, as in `a100:2`.
            count = _value(name).rpartition(":")[2]
            if count not in ("", "0"):
                names.append(name)
    if visible_devices() and is_in_job():
        names.append("CUDA_VISIBLE_DEVICES")
    return f"{names[0]}={os.environ[names[0]]}" if names else None


def _value(variable: str | None) -> str:
    return os.environ.get(variable, "") if variable else ""
