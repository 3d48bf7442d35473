"""Break a real TensorFlow that envkit does not know as its own, and see what the doctor finds."""

import random
import shutil
import subprocess
from dataclasses import replace

import pytest
from module_systems import find_module_system, write_module
from support import UV, dates_under, faults, need, sums_of_build
from tiny import compile_library

pytestmark = pytest.mark.real
ENTRY = "tf-2.4-gpu"


class Patient:
    """A conda environment as a wiki page has people make it. Files are moved, never edited."""

    def __init__(self, account, root):
        self.root, self.site = root, root / "lib/python3.8/site-packages"
        self.cudnn, self.tools = self.site / "nvidia/cudnn/lib", self.site / "nvidia/cuda_nvcc"
        variables = {"CONDA_PREFIX": root, "LD_LIBRARY_PATH": f"{root}/lib:{self.cudnn}"}
        self.account = replace(account, variables=account.variables | variables)
        self.moved = []

    def hide(self, path):
        self.moved.append((path, path.rename(self.root / f"hidden-{len(self.moved)}")))
        return self.moved[-1][1]

    def restore(self):
        for path, hidden in reversed(self.moved):
            subprocess.run(["rm", "-rf", path], check=True)
            hidden.rename(path)
        self.moved = []

    def install(self, requirement, into):
        uv = [*UV, "pip", "install", "--no-deps"]
        python = ["--python", self.root / "bin/python", "--link-mode=copy"]
        subprocess.run([*uv, *python, "--target", into, requirement], check=True)

    def swap(self, name, requirement):
        for path in list(self.site.glob(name)):
            self.hide(path)
        before = set(self.site.iterdir())
        self.install(requirement, self.site)
        subprocess.run(["chown", "-R", "--reference", self.root, *self.new(before)], check=True)
        return before

    def new(self, before):
        return set(self.site.iterdir()) - before

    def fault(self, *arguments, status=1, **variables):
        findings = self.account.findings(*arguments, status=status, **variables)
        [name] = faults(findings)
        return findings[name]

    def is_cured_by(self, fix, **variables):
        command = f"{fix}\n{self.account.command[0]} doctor --quick"
        return "No faults" in self.account.run("bash", "-ec", command, **variables).stdout

    def log(self, code, **variables):
        """The cause that `envkit explain` finds in what TensorFlow really prints."""
        script = '"$CONDA_PREFIX/bin/python" -B -c "$1" >job.out 2>&1 || true'
        self.account.run("sh", "-c", script, "-", f"import tensorflow as tf\n{code}", **variables)
        return self.account.json("explain", "job.out", status=1)["causes"][0]["id"]


@pytest.fixture(scope="module")
def copied(researcher):
    root = researcher.scratch / "by-hand"
    researcher.run("cp", "-al", researcher.environment(ENTRY).resolve(), root)
    researcher.run("rm", "-r", root / ".envkit", root / "bin/ptxas", root / "bin/envkit")
    yield Patient(researcher, root)
    shutil.rmtree(root)


@pytest.fixture
def patient(copied):
    before = set(copied.site.iterdir())
    yield copied
    subprocess.run(["rm", "-rf", *copied.new(before)], check=True)
    copied.restore()


@pytest.fixture(scope="module")
def whole_driver(public, simulated_driver):
    """The path of a driver with its unversioned link, which only envkit's builds do without."""
    links = public / "driver-links"
    links.mkdir()
    (links / "libcuda.so").symlink_to(simulated_driver / "libcuda.so.1")
    return f"{simulated_driver}:{links}"


@pytest.fixture
def on_gpu(patient, whole_driver):
    path = f"{patient.account.variables['LD_LIBRARY_PATH']}:{whole_driver}"
    return {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": None}


def test_a_healthy_one_trains_is_not_changed_and_gets_its_replacement(patient):
    before = dates_under(patient.root)
    report = patient.account.json("doctor")
    findings = {each["id"]: each for each in report["findings"]}
    assert (faults(findings), findings["training.cpu"]["status"]) == ({}, "pass")
    assert "built for CUDA 11.0 and cuDNN 8.0.4" in findings["environment"]["summary"]
    assert report["replacement"] == f'envkit create {ENTRY} --prefix "$SCRATCH"'
    assert dates_under(patient.root) == before


def test_libraries_that_are_there_but_off_the_path(patient, whole_driver):
    path = {"LD_LIBRARY_PATH": f"{patient.root}/lib:{whole_driver}", "CUDA_VISIBLE_DEVICES": 0}
    fault = patient.fault(**path)
    assert fault["summary"] == "libcudnn.so.8 is in the environment, but not on the loader's path"
    assert patient.log("tf.config.list_physical_devices()", **path) == "cuda-library-missing"
    assert patient.is_cured_by(fault["fix"], **path)


def test_a_library_of_another_version(patient):
    hidden = patient.hide(patient.root / "lib/libcusolver.so.10")
    patient.hide(patient.root / "lib/libcusolver.so.10.6.0.245")
    (patient.root / "lib/libcusolver.so.11").symlink_to(hidden)
    fault = patient.fault("--quick")
    (patient.root / "lib/libcusolver.so.11").unlink()
    assert "of another version than CUDA 11.0's" in fault["summary"]


def test_a_part_of_cudnn_that_is_missing(patient):
    patient.hide(patient.cudnn / "libcudnn_cnn_train.so.8")
    assert patient.fault("--quick")["summary"] == "libcudnn_cnn_train.so.8 is missing"


def test_cudnn_without_zlib(patient):
    """The machine has its own libz, so the smallest part of cuDNN is made to want another."""
    path = patient.cudnn / "libcudnn_ops_train.so.8"
    shutil.copy(patient.hide(path), path)
    subprocess.run([need("patchelf"), "--add-needed", "libz.so.0", path], check=True)
    findings = patient.account.findings("--quick", status=1)
    assert findings["library.libcudnn_ops_train.so.8"]["summary"].endswith("zlib is missing")


def test_an_older_cudnn_from_a_module_that_comes_first(patient, public):
    old, system = public / "old-cudnn", find_module_system("LMOD_CMD")
    old.mkdir()
    compile_library(old, "libcudnn.so.8")
    (old / "libcudnn.so.8").rename(old / "libcudnn.so.7.6.5")
    (old / "libcudnn.so.8").symlink_to("libcudnn.so.7.6.5")
    write_module(old / "modules", "cudnn/7.6.5", f"prepend-path LD_LIBRARY_PATH {old}")
    start, variables = f"{system.function}module load cudnn\n", system.variables(old / "modules")
    doctor = f"{start}{patient.account.command[0]} doctor --quick"
    shown = patient.account.run("bash", "-c", doctor, status=1, **variables).stdout
    assert "1 check failed" in shown
    assert "fix: module unload cudnn/7.6.5\n" in shown
    alone = patient.account.findings(
        "--quick", status=1, LD_LIBRARY_PATH=f"{old}:{patient.root}/lib"
    )
    assert "older than the one that the build" in alone["library.libcudnn.so.8"]["summary"]


def test_no_ptxas_and_no_libdevice(patient):
    patient.hide(patient.tools)
    without_toolkit = "[ ! -d /usr/local/cuda ] || mount -t tmpfs none /usr/local/cuda/"
    findings = patient.account.after_mounting(without_toolkit).findings("--quick")
    assert faults(findings) == {"library.ptxas": "warn", "library.libdevice": "warn"}


def test_no_code_for_this_gpu(patient, on_gpu):
    gpu = {"SIMULATED_GPU_ARCHITECTURE": 30, "SIMULATED_GPU_DRIVER": "470.57.02"}
    fault = patient.fault(**on_gpu, **gpu)
    assert "TensorFlow 2.4.4 has no code for" in fault["evidence"]
    assert "cuDNN 8.6.0 has no code for" in fault["evidence"]


@pytest.mark.parametrize(
    ("files", "requirement", "cause", "code"),
    [
        ("protobuf-*", "protobuf==4.21.12", "protobuf-too-new", ""),
        pytest.param("numpy*", "numpy==1.24.4", "numpy-too-new", "", marks=pytest.mark.full),
        pytest.param(
            "Keras-2*", "keras==2.8.0", "keras-tf-mismatch", "import keras", marks=pytest.mark.full
        ),
    ],
)
def test_a_package_that_has_drifted(patient, files, requirement, cause, code):
    name = requirement.partition("==")[0]
    if name == "protobuf":
        patient.hide(patient.site / "google/protobuf")
    patient.swap(files, requirement)
    subprocess.run(
        ["chown", "-R", "--reference", patient.root, patient.site / "google"], check=True
    )
    fault = patient.fault("--quick", status=int(name != "keras"))
    assert fault["id"] == f"package.{name}"
    assert patient.log(code) == cause
    assert patient.is_cured_by(fault["fix"].replace("install", "install --no-deps --no-compile"))


@pytest.mark.parametrize(
    ("folder", "variable", "cause"),
    [
        ("local/lib/python3.8/site-packages", "PYTHONUSERBASE", "user-site-shadowing"),
        pytest.param("local", "PYTHONPATH", "pythonpath-leak", marks=pytest.mark.full),
    ],
)
def test_a_package_that_leaks_in(patient, public, folder, variable, cause):
    patient.install("protobuf==4.21.12", public / cause / folder)
    leak = {variable: public / cause / "local"}
    fault = patient.fault(**leak)
    assert fault["id"] == f"leak.{cause}"
    assert patient.is_cured_by(fault["fix"].partition(",")[0], **leak)


def test_a_pythonhome_of_another_python(patient):
    account = patient.account
    isolated = replace(account, command=[f"{account.command[0][:-6]}python", "-I", "-m", "envkit"])
    findings = isolated.findings(status=1, PYTHONHOME="/usr")
    assert faults(findings) == {"environment": "fail"}
    assert findings["environment"]["fix"].startswith("unset PYTHONHOME")


@pytest.mark.parametrize(
    ("version", "newer", "told"),
    [
        (b"GLIBC_2.2.5", b"GLIBC_9.2.5", "glibc is older"),
        pytest.param(b"GLIBCXX_3.4", b"GLIBCXX_9.4", "libstdc++", marks=pytest.mark.full),
    ],
)
def test_a_system_library_that_is_too_old(patient, version, newer, told):
    """The machine's are new enough, so one of TensorFlow's files is made to want newer still."""
    path = patient.site / "tensorflow/python/_pywrap_tfe.so"
    path.write_bytes(patient.hide(path).read_bytes().replace(version + b"\0", newer + b"\0"))
    fault = patient.fault()
    assert (fault["id"], told in fault["summary"]) == ("training.cpu", True)


@pytest.mark.full
def test_a_cpu_build_on_python_3_6_is_broken_with_pip_and_by_a_purge_and_repaired(newcomer):
    account = newcomer("purged")
    account.envkit("create", "tf-1.8-cpu", "--kind", "conda")
    build = account.environment("tf-1.8-cpu").resolve()
    python, chance = ("--python", build / "bin/python"), random.Random(10)
    before = sums_of_build(build)
    findings = account.findings(*python, "--require-gpu", status=1)
    assert findings["training.gpu"]["summary"].startswith("TensorFlow 1.8.0 is a CPU build")
    pip = (build / "bin/python", "-m", "pip", "install", "--no-deps", "--no-cache-dir")
    account.run(*pip, "--no-compile", "h5py==3.1.0")
    assert faults(account.findings(*python, status=1)) == {"package.h5py": "fail"}
    account.run(*pip, "--no-compile", "tensorflow-gpu==1.4.1")
    assert faults(account.findings(status=1)) == {"package.framework": "fail"}
    for folder in (build, account.scratch / "envkit/cache"):
        for path in sorted(folder.rglob("*")):
            is_pips = any(each in str(path) for each in ("h5py-3", "tensorflow_gpu"))
            if (path.is_symlink() or path.is_file()) and chance.random() < 0.1 and not is_pips:
                path.unlink()
    assert account.json("list")[0]["state"] == "damaged"
    account.envkit("repair")
    after = sums_of_build(account.environment("tf-1.8-cpu"))
    assert [file for file in before | after if before.get(file) != after.get(file)] == []
    shutil.rmtree(account.scratch)
