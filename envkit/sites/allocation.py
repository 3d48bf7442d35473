"""What the scheduler gave this job."""

import os

from envkit.sites.grant import Grant

_GPU_LISTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")
_GPU_COUNTS = ("SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE")
_CORE_COUNTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS")
_JOB_IDS = ("SLURM_JOB_ID", "JOB_ID", "PBS_JOBID", "LSB_JOBID")


def visible_devices() -> list[str] | None:
    """The entries of CUDA_VISIBLE_DEVICES, or None if it is unset and so hides nothing."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return None
    # To a job that has no GPU, older Slurm says NoDevFiles, and some Grid Engines undefined.
    return [] if value.strip() in ("", "-1", "NoDevFiles", "undefined") else value.split(",")


def is_in_job() -> bool:
    return any(os.environ.get(name) for name in _JOB_IDS)


def granted_cores() -> int | None:
    """On this node."""
    counts = (os.environ.get(name, "") for name in _CORE_COUNTS)
    return next((int(each) for each in counts if each.isdecimal() and is_in_job()), None)


def gpu_grant(listed: Grant | None) -> str | None:
    """Return the variable that shows this job was given GPUs, as `NAME=value`."""
    if listed:
        return listed.text if listed.has_gpus else None
    names = [name for name in _GPU_LISTS if os.environ.get(name)]
    names += [name for name in _GPU_COUNTS if os.environ.get(name, "").split(":")[-1].strip("0")]
    if visible_devices() and is_in_job():
        names.append("CUDA_VISIBLE_DEVICES")
    return f"{names[0]}={os.environ[names[0]]}" if names else None
