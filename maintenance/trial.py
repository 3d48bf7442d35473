"""The steps of verifying one entry, through the command line as a user would."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.packages import companion_versions, ecosystem_of
from envkit.compat.verification import Rehearsal
from envkit.doctor.smoke import STEPS
from envkit.envs.catalog import find
from envkit.envs.cuda_home import cuda_home
from envkit.system.files import walk
from maintenance.comparison import disagreements
from maintenance.rehearsal import RehearsalError, gpus_for, rehearse

TEST_PROBES = Path(__file__).resolve().parent.parent / "tests/probes"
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
    entry: Entry
    directory: Path
    disk_bytes: int = 0
    inodes: int = 0
    rehearsal: Rehearsal | None = None
    gpu_training: str | None = None

    @property
    def path(self) -> Path:
        return self.directory / "envkit/envs" / self.entry.name

    def envkit(self, *arguments: str | Path, status: int = 0, **variables: str) -> str:
        home = self.directory / "home"
        home.mkdir(exist_ok=True)
        # Package settings stay the maintainer's own; records and ~/.keras do not.
        settings = {"XDG_CONFIG_HOME": str(Path.home() / ".config")}
        private = {
            "HOME": str(home),
            "XDG_STATE_HOME": str(home),
            "ENVKIT_PREFIX": str(self.directory),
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
            "run", self.entry.name, "--", "python", *arguments, status=0, **variables
        )
        return output.strip().rpartition("\n")[2]


def create(trial: Trial) -> str:
    made = json.loads(trial.envkit("create", trial.entry.name, "--json"))
    statuses = (entry.stat(follow_symlinks=False) for entry in walk(trial.directory / "envkit"))
    sizes = {status.st_ino: status.st_blocks * 512 for status in statuses}
    trial.disk_bytes, trial.inodes = sum(sizes.values()), len(sizes)
    return f"Created from the lock ({made['kind']}, Python {made['python']}) and imported."


def doctor(trial: Trial) -> str:
    findings = json.loads(trial.envkit("doctor", trial.entry.name, "--json"))["findings"]
    passed = {each["id"]: each["summary"] for each in findings if each["status"] == "pass"}
    trainings = [summary for name, summary in passed.items() if name.startswith("training.")]
    unloaded = [soname for soname in trial.entry.libraries if f"library.{soname}" not in passed]
    waiting = [each["summary"] for each in findings if each["summary"].endswith("needs the driver")]
    unloaded = [soname for soname in unloaded if f"{soname} needs the driver" not in waiting]
    if unloaded or not trainings:
        raise TrialError(f"not loaded: {unloaded}; trainings: {trainings}")
    if "training.gpu.0" in passed:
        trial.gpu_training = f"{passed['gpu.0'].partition(': ')[2]}; {passed['driver']}"
    count = len(trial.entry.libraries) - len(waiting)
    sentences = [f"{count} CUDA libraries loaded"] * (count > 0) + waiting + trainings[:1]
    return ". ".join(sentences) + "."


def rehearsal(trial: Trial) -> str | None:
    if not trial.entry.is_gpu:
        return None
    _add_keras_3(trial)
    gpus = gpus_for(trial.entry)
    try:
        steps = rehearse(find(str(trial.path)), gpus, trial.directory)
    except RehearsalError as error:
        raise TrialError(error) from error
    trial.rehearsal = Rehearsal(gpus=tuple(gpu.name for gpu in gpus), steps=tuple(steps))
    return (
        f"Rehearsed on a stand-in for the {' and '.join(trial.rehearsal.gpus)}, with no number "
        f"checked: {', '.join(STEPS[step] for step in steps)}, and the jobs' GPU guard."
    )


def tensorboard(trial: Trial) -> str:
    trial.python(TEST_PROBES / "tensorboard_round_trip.py", **_with_stub(trial))
    return "TensorBoard served the loss of a Keras training."


def binaries(trial: Trial) -> str:
    record = find(str(trial.path))
    if faults := disagreements(record):
        raise TrialError("; ".join(faults))
    facts = "architectures, CUDA, sonames and glibc" if trial.entry.is_gpu else "glibc floor"
    return f"The binaries agree with the entry's {facts}."


def keras_2(trial: Trial) -> str | None:
    if not any(pin.requirement.startswith("tf-keras") for pin in trial.entry.pins):
        return None
    trial.envkit("create", trial.entry.name, "--name", "keras2", "--with", "tf-keras")
    used = trial.envkit("run", "keras2", "--", "python", "-c", USE_KERAS_2).strip()
    if used != "tf_keras":
        raise TrialError(f"tf.keras is {used}")
    return "With `--with tf-keras`, tf.keras is Keras 2 and trains."


def _add_keras_3(trial: Trial) -> bool:
    """Add Keras to a framework that does not come with it. Return whether Keras 3 runs on it."""
    if ecosystem_of(trial.entry).has_own_keras or not companion_versions(trial.entry).get("keras"):
        return False
    if "keras" not in find(str(trial.path)).requested:
        trial.envkit("add", trial.entry.name, "keras")
    return True


def keras_3(trial: Trial) -> str | None:
    if not _add_keras_3(trial):
        return None
    if "Keras fit" not in doctor(trial):
        raise TrialError("the doctor did not run Keras")
    return "With `keras` added, Keras 3 trains on it."


def faults(trial: Trial) -> str | None:
    if not trial.entry.code:
        return None
    soname = next(each for each in trial.entry.code.sonames if "cudnn" in each)
    library = (cuda_home(trial.path) / "lib64" / soname).resolve()
    hidden = library.rename(library.with_name("hidden"))
    failed = _failed(trial)
    hidden.rename(library)
    if failed != [f"library.{soname}"]:
        raise TrialError(f"with {soname} hidden, these failed: {failed}")
    return f"The doctor named a hidden {soname}."


def _failed(trial: Trial) -> list[str]:
    report = json.loads(trial.envkit("doctor", trial.entry.name, "--json", status=1))
    return [each["id"] for each in report["findings"] if each["status"] == "fail"]


def _with_stub(trial: Trial) -> dict[str, str]:
    stack = trial.entry.stack
    if not stack or not stack.driver_stub:
        return {}
    return {"LD_PRELOAD": str(trial.path / stack.driver_stub)}


Step = Callable[[Trial], str | None]
OWN_STEPS: dict[str, list[Step]] = {
    "tf": [tensorboard, binaries, keras_2],
}


def steps_for(entry: Entry) -> list[Step]:
    own = OWN_STEPS.get(entry.framework.short, [binaries, faults, keras_3])
    return [create, doctor, *own, rehearsal]
