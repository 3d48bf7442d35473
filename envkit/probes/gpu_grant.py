"""Written by envkit. Keep a Grid Engine job to the GPUs that it was given.

Grid Engine only lists them. Whether the others are hidden, by a cgroup or by a prologue that sets
CUDA_VISIBLE_DEVICES, is up to the site. `python gpu_grant.py` prints the `export` lines that are
still needed, and with a request it reports to envkit.
"""

import ctypes
import glob
import json
import os
import re
import shlex
import subprocess
import sys
from typing import Dict, List, Mapping, Optional

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
# Followed by the name of a resource: any resource, memory and licences included.
GRANTED = "SGE_HGR_"
# Names the site's resource for GPUs, which need not say so: `h100`, say.
SITE_RESOURCE = "ENVKIT_GPU_RESOURCE"
GPU_RESOURCE = r"(n|num_?|nv_?|nvidia_?)?(gpu|cuda|gpgpu)s?(_?(card|dev|device|id)s?)?"
NO_GPU = ("undefined", "none", "-1", "nodevfiles")
LABEL = r"(?:gpu|cuda|nvidia)[-_:]?([0-9]{1,3})"
DEVICE_FILE = r"/dev/nvidia([0-9]{1,3})"
UUID = r"(GPU|MIG)-(GPU-)?[0-9a-f]{4}[-0-9a-f/]*"
COUNT_SECONDS = 60


class Grant:
    """Hold the GPUs that a variable lists, in the site's notation. No ids means no GPU."""

    def __init__(self, name: str, value: str) -> None:
        self.text = f"{name}={value}"
        self.ids = entries(value)
        # Univa's line also sets these for counted resources, so a lone `2` may be two GPUs.
        is_number = name.startswith(GRANTED) and re.fullmatch(r"[0-9]{1,3}", value)
        self.as_count = int(value) if is_number else None

    def devices(self) -> Optional[List[str]]:
        """Return the ids as nvidia-smi's indices or UUIDs, or None if one is in no known form."""
        found = [device_of(each) for each in self.ids]
        return [each for each in found if each] if all(found) else None


def entries(value: str) -> List[str]:
    """Split a list of GPUs. A card that is granted in several shares is listed once for each."""
    words = value.replace(",", " ").split()
    return [word for word in sorted(set(words), key=words.index) if word.lower() not in NO_GPU]


def device_of(identifier: str) -> Optional[str]:
    """Convert a site's id of a GPU to an index or a UUID, or to None if its form is unknown."""
    if re.fullmatch(r"[0-9]{1,3}", identifier):
        return str(int(identifier))
    label = re.fullmatch(LABEL, identifier, re.I)
    if label:
        return str(int(label.group(1)))
    file = re.fullmatch(DEVICE_FILE, identifier)
    if file:
        return str(index_of_minor(int(file.group(1))))
    return identifier if re.fullmatch(UUID, identifier) else None


def index_of_minor(minor: int) -> int:
    """Return the place on the PCI bus of /dev/nvidiaN's GPU, which on some boards is not N."""
    for index, path in enumerate(sorted(glob.glob("/proc/driver/nvidia/gpus/*/information"))):
        try:
            with open(path, errors="replace") as file:
                if re.search(rf"^Device Minor:\s*{minor}\s*$", file.read(), re.M):
                    return index
        except OSError:
            continue
    return minor


def lists_gpus(name: str, value: str, site_resource: str) -> bool:
    """Tell whether a variable lists the GPUs that Grid Engine granted."""
    if name == "SGE_GPU":
        return True
    # SGE_HGR_TASK_* repeats the list, and a fraction can only be an amount.
    is_resource = name.startswith(GRANTED) and not name.startswith(GRANTED + "TASK_")
    if not is_resource or re.fullmatch(r"[0-9]+\.[0-9]+", value):
        return False
    resource = name[len(GRANTED) :].lower()
    if resource == site_resource.lower() or re.fullmatch(GPU_RESOURCE, resource):
        return True
    ids = entries(value)
    return bool(ids) and all(device_of(each) and not each.isdigit() for each in ids)


def find_grant(variables: Mapping[str, str]) -> Optional[Grant]:
    """Return the job's grant, or None where the site lists nothing."""
    resource = variables.get(SITE_RESOURCE, "")
    names = [name for name in sorted(variables) if lists_gpus(name, variables[name], resource)]
    grants = [Grant(name, variables[name]) for name in names]
    # SGE_GPU sorts first, and may be `undefined` beside a resource that does list GPUs.
    return min(grants, key=lambda grant: not grant.ids, default=None)


def is_kept_to(grant: Grant, visible: List[str]) -> bool:
    """Tell whether CUDA_VISIBLE_DEVICES fits the grant. `qsub -V` or .bashrc may have set it."""
    if set(visible) <= set(grant.devices() or ()) or len(visible) == grant.as_count:
        return True
    # Only the site's prologue knows for sure what a label or a UUID stands for.
    are_indices = all(each.isdigit() for each in grant.ids + visible)
    return not are_indices and len(visible) <= len(grant.ids)


def count_reachable() -> Optional[int]:
    """Count the GPUs that no cgroup hides. CUDA reads its variables once, so a child asks it."""
    variables = {name: value for name, value in os.environ.items() if name != VISIBLE}
    command = [sys.executable, "-S", os.path.abspath(__file__), "--count"]
    try:
        output = subprocess.check_output(
            command, env=variables, stderr=subprocess.DEVNULL, timeout=COUNT_SECONDS
        )
        return int(output)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def print_count() -> None:
    """Print the number of GPUs that CUDA sees, or nothing if the driver does not start."""
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if not cuda.cuInit(0) and not cuda.cuDeviceGetCount(ctypes.byref(count)):
        print(count.value)


def limits_for(grant: Grant) -> Optional[Dict[str, str]]:
    """Return the variables that must still be set, or None if the job's GPUs are unknown."""
    if not grant.ids:
        return {VISIBLE: ""}
    visible = entries(os.environ[VISIBLE]) if VISIBLE in os.environ else None
    if visible is not None and is_kept_to(grant, visible):
        return {}
    reachable = count_reachable()
    if reachable and (reachable <= len(grant.ids) or reachable == grant.as_count):
        # All that it can reach are its own, and CUDA numbers them from 0, whatever the host does.
        indices = [str(index) for index in range(reachable)]
        return (
            {} if visible is None or set(visible) <= set(indices) else {VISIBLE: ",".join(indices)}
        )
    devices = grant.devices()
    if devices is None:
        return None
    # Sites number GPUs as nvidia-smi does. Left to itself, CUDA puts the fastest first.
    return {VISIBLE: ",".join(devices), ORDER: os.environ.get(ORDER) or "PCI_BUS_ID"}


def main() -> None:
    """Print the `export` lines, or report the grant to envkit."""
    if sys.argv[1:] == ["--count"]:
        print_count()
        return
    grant = find_grant(os.environ)
    if grant is None:
        return
    limits = limits_for(grant)
    if sys.argv[1:]:
        facts = {"text": grant.text, "has_gpus": bool(grant.ids), "limits": limits}
        print("@envkit " + json.dumps(dict(facts, event="grant")), flush=True)
        return
    for name, value in (limits or {}).items():
        print(f"export {name}={shlex.quote(value)}")


if __name__ == "__main__":
    main()
