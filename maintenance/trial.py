"""The steps of verifying one entry, through the command line as a user would."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.build import Build
from envkit.compat.packages import companion_versions
from envkit.envs.catalog import find
from envkit.envs.cuda_home import cuda_home
from envkit.system.files import walk
from envkit.system.probe import PROBES
from maintenance.comparison import disagreements
from tests.simulated_driver import build_simulated_driver

TEST_PROBES = Path(__file__).resolve().parent.parent / "tests/probes"
LIST_GPUS = (
    "import tensorflow as tf; print(len(tf.config.experimental.list_physical_devices('GPU')))"
)
USE_KERAS_2 = """
import tensorflow as tf
model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit([[1.0]], [[1.0]], verbose=0)
print(type(model).__module__.split(".")[0])
"""


class TrialError(Exception):
    pass


@dataclass
class Trial:
    build: Build
    folder: Path
    disk_bytes: int = 0
    inodes: int = 0
    gpu_training: str | None = None

    def envkit(self, *arguments: str | Path, status: int = 0, **variables: str) -> str:
        home = self.folder / "home"
        home.mkdir(exist_ok=True)
        # Package settings stay the maintainer's own; records and ~/.keras do not.
        settings = {"XDG_CONFIG_HOME": str(Path.home() / ".config")}
        private = {
            "HOME": str(home),
            "XDG_STATE_HOME": str(home),
            "ENVKIT_PREFIX": str(self.folder),
        }
        done = subprocess.run(
            [sys.executable, "-P", "-m", "envkit", *map(str, arguments)],
            env=settings | dict(os.environ) | private | variables,
            cwd=home,
            capture_output=True,
            text=True,
        )
        if done.returncode != status:
            raise TrialError(done.stdout[-3000:] + done.stderr[-2000:])
        return done.stdout

    def python(self, *arguments: str | Path, **variables: str) -> str:
        output = self.envkit(
            "run", self.build.name, "--", "python", *arguments, status=0, **variables
        )
        return output.strip().rpartition("\n")[2]


def create(trial: Trial) -> str:
    made = json.loads(trial.envkit("create", trial.build.name, "--json"))
    statuses = (entry.stat(follow_symlinks=False) for entry in walk(trial.folder / "envkit"))
    sizes = {status.st_ino: status.st_blocks * 512 for status in statuses}
    trial.disk_bytes, trial.inodes = sum(sizes.values()), len(sizes)
    return f"Created from the lock ({made['kind']}, Python {made['python']}) and imported."


def doctor(trial: Trial) -> str:
    findings = json.loads(trial.envkit("doctor", trial.build.name, "--json"))["findings"]
    passed = {each["id"]: each["summary"] for each in findings if each["status"] == "pass"}
    trainings = [summary for name, summary in passed.items() if name.startswith("training.")]
    unloaded = [soname for soname in trial.build.libraries if f"library.{soname}" not in passed]
    waiting = [each["summary"] for each in findings if each["summary"].endswith("needs the driver")]
    unloaded = [soname for soname in unloaded if f"{soname} needs the driver" not in waiting]
    if unloaded or not trainings:
        raise TrialError(f"not loaded: {unloaded}; trainings: {trainings}")
    if "training.gpu.0" in passed:
        trial.gpu_training = f"{passed['gpu.0'].partition(': ')[2]}; {passed['driver']}"
    count = len(trial.build.libraries) - len(waiting)
    sentences = [f"{count} CUDA libraries loaded"] * (count > 0) + waiting + trainings[:1]
    return ". ".join(sentences) + "."


def simulated_gpu(trial: Trial) -> str | None:
    stack = trial.build.stack
    if not stack:
        return None
    if stack.driver_stub:
        return (
            "It cannot list a GPU without starting it, so the simulated driver shows nothing. "
            "It links to its CUDA libraries, and imported with them and NVIDIA's driver stub."
        )
    driver = build_simulated_driver(trial.folder / "driver")
    listed = trial.python("-c", LIST_GPUS, LD_LIBRARY_PATH=str(driver))
    if listed != "1":
        raise TrialError(f"{listed} GPUs were listed")
    return "TensorFlow listed the GPU of a simulated driver."


def gpu_kernels(trial: Trial) -> str | None:
    if not trial.build.is_gpu:
        return None
    ops = trial.python("-B", TEST_PROBES / "gpu_graph.py", PROBES, **_with_stub(trial))
    return f"Each of the {ops} ops in the smoke training's GPU graphs has a GPU kernel."


def tensorboard(trial: Trial) -> str:
    trial.python(TEST_PROBES / "tensorboard_round_trip.py", **_with_stub(trial))
    return "TensorBoard served the loss of a Keras training."


def binaries(trial: Trial) -> str:
    record = find(str(trial.folder / "envkit/envs" / trial.build.name))
    if faults := disagreements(record):
        raise TrialError("; ".join(faults))
    facts = "architectures, CUDA, sonames and glibc" if trial.build.is_gpu else "glibc floor"
    return f"The binaries agree with the entry's {facts}."


def keras_2(trial: Trial) -> str | None:
    if not any(pin.requirement.startswith("tf-keras") for pin in trial.build.pins):
        return None
    trial.envkit("create", trial.build.name, "--name", "keras2", "--with", "tf-keras")
    used = trial.envkit("run", "keras2", "--", "python", "-c", USE_KERAS_2).strip()
    if used != "tf_keras":
        raise TrialError(f"tf.keras is {used}")
    return "With `--with tf-keras`, tf.keras is Keras 2 and trains."


def keras_3(trial: Trial) -> str | None:
    if companion_versions(trial.build).get("keras") is None:
        return None
    trial.envkit("add", trial.build.name, "keras")
    if "Keras fit" not in doctor(trial):
        raise TrialError("the doctor did not run Keras")
    return "With `keras` added, Keras 3 trains on it."


def faults(trial: Trial) -> str | None:
    if not trial.build.code:
        return None
    driver = str(build_simulated_driver(trial.folder / "driver"))
    gpu = {"SIMULATED_GPU_ARCHITECTURE": "80", "SIMULATED_GPU_DRIVER": "580.95.05"}
    failed = _failed(trial, LD_LIBRARY_PATH=driver, **gpu)
    # The simulated driver lacks the calls that this part of cuDNN 9.28 links to.
    if failed not in (["training.gpu.0"], ["library.libcudnn_engines_runtime_compiled.so.9"]):
        raise TrialError(f"on a simulated GPU, these failed: {failed}")
    soname = next(each for each in trial.build.code.sonames if "cudnn" in each)
    library = (
        cuda_home(trial.folder / "envkit/envs" / trial.build.name) / "lib64" / soname
    ).resolve()
    hidden = library.rename(library.with_name("hidden"))
    failed = _failed(trial)
    hidden.rename(library)
    if failed != [f"library.{soname}"]:
        raise TrialError(f"with {soname} hidden, these failed: {failed}")
    return f"The doctor named a hidden {soname}, and claimed no training on a simulated GPU."


def _failed(trial: Trial, **variables: str) -> list[str]:
    report = json.loads(trial.envkit("doctor", trial.build.name, "--json", status=1, **variables))
    return [each["id"] for each in report["findings"] if each["status"] == "fail"]


def _with_stub(trial: Trial) -> dict[str, str]:
    stack = trial.build.stack
    if not stack or not stack.driver_stub:
        return {}
    return {"LD_PRELOAD": str(trial.folder / "envkit/envs" / trial.build.name / stack.driver_stub)}


Step = Callable[[Trial], str | None]
OWN_STEPS: dict[str, list[Step]] = {
    "tf": [simulated_gpu, gpu_kernels, tensorboard, binaries, keras_2],
}


def steps_for(build: Build) -> list[Step]:
    return [create, doctor, *OWN_STEPS.get(build.framework.short, [binaries, faults, keras_3])]
