"""Try envkit's probes on a real GPU, and keep their raw outputs as test fixtures.

    python maintenance/gpu_check.py DIRECTORY

Run it with the Python that has PyTorch, JAX or TensorFlow. It needs the standard library alone, so
neither a network nor an installed envkit, and is written in Python 3.6 syntax as the probes are.
"""

import argparse
import importlib.util
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

CHECKOUT = Path(__file__).resolve().parent.parent
PROBES = CHECKOUT / "envkit/probes"
sys.path[:0] = [str(PROBES), str(CHECKOUT)]
QUICK_SECONDS = 60
STEPS = {
    "torch": ["matmul", "convolution", "lstm"],
    "jax": ["matmul", "convolution", "lstm", "xla"],
    "tensorflow": ["matmul", "convolution", "lstm", "xla", "keras"],
}
ASK_NVML = """
import ctypes
nvml, version = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.create_string_buffer(96)
assert nvml.nvmlInit_v2() == 0 and nvml.nvmlSystemGetDriverVersion(version, len(version)) == 0
print(version.value.decode())
"""
HOLD_A_CONTEXT = """
import ctypes, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
print(cuda.cuInit(0) or cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0), flush=True)
sys.stdin.read()
"""
START_THE_DRIVER = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).cuInit(0))"

Run = Dict[str, Any]
"""A program's `command`, `variables`, `status` (None on a timeout), `seconds` and `output`."""


class Recorder:
    """Run the programs of one check, and save the output of each as soon as it ends."""

    def __init__(self, file: Path, temporary: Path, deadline: float) -> None:
        self.file, self.temporary, self.deadline = file, temporary, deadline
        self.runs: List[Run] = []

    def run(self, *command: object, seconds: float = QUICK_SECONDS, **variables: str) -> Run:
        """Run a program with a time limit and extra variables, and record the result."""
        words, started = [str(word) for word in command], time.monotonic()
        status: Optional[int]
        # A file, because a pipe stays open while a child of a killed program lives.
        with tempfile.TemporaryFile() as output:
            try:
                status = subprocess.call(
                    words,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    cwd=self.temporary,
                    env=dict(os.environ, PYTHONDONTWRITEBYTECODE="1", **variables),
                    timeout=max(1, min(seconds, self.deadline - started)),
                )
            except subprocess.TimeoutExpired:
                status = None
            except OSError as error:
                status = 127
                output.write(str(error).encode())
            output.seek(0)
            text = output.read().decode(errors="replace")
        self.runs.append(
            {
                "command": [self._anonymize(word) for word in words],
                "variables": {name: self._anonymize(value) for name, value in variables.items()},
                "status": status,
                "seconds": round(time.monotonic() - started, 1),
                "output": self._anonymize(text),
            }
        )
        self.file.write_text(json.dumps({"version": 1, "runs": self.runs}, indent=2) + "\n")
        return self.runs[-1]

    def probe(self, script: str, request: object, **options: Any) -> Run:
        """Run one of envkit's probes with a request, and record the result."""
        return self.run(sys.executable, PROBES / script, json.dumps(request), **options)

    def _anonymize(self, text: str) -> str:
        """Replace this machine's paths and name, which a committed fixture must not hold."""
        directories = {
            "$TMPDIR": self.temporary,
            "$CHECKOUT": CHECKOUT,
            "$PREFIX": Path(sys.prefix),
        }
        for name, path in dict(directories, **{"$HOME": Path.home()}).items():
            text = text.replace(f"{path}/", f"{name}/")
        return text.replace(f" on {socket.gethostname()}:", " on $HOSTNAME:")


def events_of(run: Run, kind: str) -> List[Dict[str, Any]]:
    """List the events of one kind that a probe reported."""
    lines = (line.partition("@envkit ")[2] for line in run["output"].splitlines())
    events = (json.JSONDecoder().raw_decode(line)[0] for line in lines if line)
    return [event for event in events if event["event"] == kind]


def ending_of(run: Run) -> str:
    """Describe how a program ended, with its last line of output."""
    ending = "ran out of time" if run["status"] is None else "status {}".format(run["status"])
    return "{}: {}".format(ending, run["output"].strip().rpartition("\n")[2][:200])


def check_driver(recorder: Recorder) -> List[str]:
    """Check the driver's probe against NVML. Like every check, return the faults found."""
    probed = recorder.probe("driver_probe.py", {"try_each": True})
    drivers, devices = events_of(probed, "driver"), events_of(probed, "device")
    if not devices:
        return [f"the driver lists no GPU ({ending_of(probed)})"]
    faults = [f"no context on {device}" for device in devices if not device.get("free")]
    hidden = recorder.probe("driver_probe.py", {"try_each": True}, CUDA_VISIBLE_DEVICES="")
    if events_of(hidden, "device"):
        faults.append("an empty CUDA_VISIBLE_DEVICES hides nothing")
    nvml = recorder.run(sys.executable, "-c", ASK_NVML)
    if nvml["output"].strip() != drivers[0]["version"]:
        faults.append("the probe has {}; NVML, {}".format(drivers[0]["version"], ending_of(nvml)))
    recorder.run("cat", "/proc/driver/nvidia/version")

    from envkit.envs.forwarder import forwarder_to

    forwarder = recorder.temporary / "libcuda.so"
    forwarder.write_bytes(forwarder_to("libcuda.so.1"))
    forwarded = recorder.run(sys.executable, "-c", START_THE_DRIVER, forwarder)
    if forwarded["status"] != 0:
        faults.append(f"envkit's libcuda.so does not reach the driver ({ending_of(forwarded)})")
    return faults


def check_nvidia_smi(recorder: Recorder) -> List[str]:
    """Check that nvidia-smi answers the query of `envkit watch`."""
    from watch_probe import GPU_FIELDS

    queried = recorder.run(
        "nvidia-smi", f"--query-gpu={GPU_FIELDS}", "--format=csv,noheader,nounits"
    )
    # These outputs are only recorded.
    for options in ([], ["--list-gpus"], ["--query"]):
        recorder.run("nvidia-smi", *options)
    if queried["status"] != 0 or queried["output"].count(",") < GPU_FIELDS.count(","):
        return [f"the query of `envkit watch` failed ({ending_of(queried)})"]
    return []


def check_processes(recorder: Recorder) -> List[str]:
    """Check that `envkit watch` finds a process that holds a GPU."""
    from watch_probe import PROCESS_FIELDS

    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_CONTEXT], stdin=pipe, stdout=pipe
    ) as holder:
        assert holder.stdout
        has_answered = select.select([holder.stdout], [], [], QUICK_SECONDS)[0]
        if not has_answered or holder.stdout.readline().strip() != b"0":
            holder.kill()
            return ["no process could take a GPU"]
        query = f"--query-compute-apps={PROCESS_FIELDS}"
        recorder.run("nvidia-smi", query, "--format=csv,noheader,nounits")
        request = {"marks": {}, "id": str(holder.pid), "count": 2, "interval": 0.2}
        watched = recorder.probe("watch_probe.py", request)
    seen = [each["pid"] for sample in events_of(watched, "sample") for each in sample["processes"]]
    if holder.pid not in seen:
        return [f"process {holder.pid} was not found on its GPU ({ending_of(watched)})"]
    return []


def check_guard(recorder: Recorder) -> List[str]:
    """Check that the GPU guard passes a working job, and stops each kind of broken one."""
    for script in ("gpu_grant.py", "require_gpu.py"):
        guard = Path(shutil.copy(PROBES / script, recorder.temporary))
    valid = {"entry": "gpu-check", "sonames": ["libcuda.so.1"], "fails_on": {}, "cuda": 9000}
    any_gpu = {str(architecture): "It has no code for this GPU" for architecture in range(200)}
    cases: Sequence[Tuple[str, int, Dict[str, object], Dict[str, str], int]] = (
        ("a working job", 1, {}, {}, 0),
        ("hidden GPUs", 1, {}, {"CUDA_VISIBLE_DEVICES": ""}, 1),
        ("too few GPUs", 999, {}, {"CUDA_VISIBLE_DEVICES": "0"}, 1),
        ("an old driver", 1, {"cuda": 99000}, {}, 1),
        ("an unfit GPU", 1, {"fails_on": any_gpu}, {}, 1),
        ("a missing library", 1, {"sonames": ["libabsent.so.1"]}, {}, 1),
    )
    faults = []
    for case, gpus, facts, variables, status in cases:
        guard.with_suffix(".json").write_text(json.dumps(dict(valid, **facts)))
        run = recorder.run(sys.executable, guard, gpus, seconds=QUICK_SECONDS, **variables)
        if run["status"] != status or "Traceback" in run["output"]:
            faults.append(f"with {case}, {ending_of(run)}")
    return faults


def check_training(framework: str, recorder: Recorder) -> List[str]:
    """Run the smoke training on the first GPU, going on in a new process after a failure."""
    pending = list(STEPS[framework])
    if "keras" not in pending and importlib.util.find_spec("keras"):
        pending.append("keras")
    variables = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "KERAS_HOME": f"{recorder.temporary}/keras"}
    faults: List[str] = []
    while pending:
        request = {"device": "GPU", "steps": pending}
        run = recorder.probe(f"{framework}_probe.py", request, seconds=float("inf"), **variables)
        started, steps = len(events_of(run, "starting")), events_of(run, "step")
        if not started:
            return [*faults, f"it does not import, or sees no GPU ({ending_of(run)})"]
        faults += ["{name}: {error:.200}".format(**step) for step in steps if "error" in step]
        if started > len(steps):
            faults.append(f"{pending[started - 1]}: {ending_of(run)}")
        pending = pending[started:]
    return faults


def main() -> int:
    """Run every check, print its result, and return the exit status."""
    parser = argparse.ArgumentParser(description="Try envkit's probes on this machine's GPU.")
    parser.add_argument("directory", type=Path, help="a new or empty directory for the outputs")
    parser.add_argument(
        "--seconds", type=int, default=540, help="the time limit for all checks; default: 540"
    )
    arguments = parser.parse_args()
    directory, deadline = arguments.directory, time.monotonic() + arguments.seconds
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {directory}: {error.strerror}. Name another directory.")
    if any(directory.iterdir()):
        parser.error(f"{directory} is not empty. Name a new directory.")
    checks: Dict[str, Callable[[Recorder], List[str]]] = {
        "driver": check_driver,
        "nvidia-smi": check_nvidia_smi,
        "processes": check_processes,
        "guard": check_guard,
    }
    frameworks = [name for name in STEPS if importlib.util.find_spec(name)]
    checks.update({name: partial(check_training, name) for name in frameworks})
    all_passed = bool(frameworks)
    for done, (name, check) in enumerate(checks.items()):
        # A training that hangs must leave the next its share of the time.
        shares = min(len(checks) - done, max(1, len(frameworks)))
        until = time.monotonic() + (deadline - time.monotonic()) / shares
        with tempfile.TemporaryDirectory() as temporary:
            faults = check(Recorder(directory / f"{name}.json", Path(temporary), until))
        print("{}  {}".format("fail" if faults else "pass", name), *faults, sep="\n      ")
        sys.stdout.flush()
        all_passed = all_passed and not faults
    if not frameworks:
        print(f"fail  trainings\n      {sys.executable} has none of {', '.join(STEPS)}")
    print(f"The raw outputs are in {directory}")
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
