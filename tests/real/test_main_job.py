"""`envkit create tf-2.4-gpu --prefix $SCRATCH`, then `envkit doctor`."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from msgspec import structs
from support import CHECKOUT, UV, need

from envkit.compat.matrix import load_matrix
from envkit.envs.catalog import find
from maintenance.comparison import disagreements

pytestmark = pytest.mark.real
NAME = "tf-2.4-gpu"
LIST_GPUS = (
    "import tensorflow as tf; print(len(tf.config.experimental.list_physical_devices('GPU')))"
)
TRAINED = "Trained on the CPU: matrix product, convolution, LSTM, XLA, Keras fit and HDF5"


def with_gpu(simulated_driver):
    return {"LD_LIBRARY_PATH": simulated_driver, "CUDA_VISIBLE_DEVICES": None}


def list_gpus(account, name, simulated_driver):
    return account.envkit(
        "run", name, "--", "python", "-c", LIST_GPUS, **with_gpu(simulated_driver)
    )


def run_probe(account, source, script):
    probes = (source / "tests/probes" / script, source / "envkit/probes")
    return account.envkit("run", NAME, "--", "python", "-B", *probes, TMPDIR=account.scratch)


def bytes_under(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*"))


def test_the_two_commands(researcher):
    assert "TensorFlow 2.4.4 imports, and its 15 CUDA libraries load" in researcher.created.stdout
    compiled = researcher.scratch / "compiled"
    findings = researcher.findings(NAME, XLA_FLAGS=f"--xla_dump_to={compiled}")
    assert any("sine" in dump.read_text() for dump in compiled.glob("*optimizations.txt"))
    assert {finding["status"] for finding in findings.values()} == {"pass", "skip"}
    assert findings["library.libcusolver.so.10"]["summary"].startswith("libcusolver.so.10 10.6")
    assert findings["library.libcudnn.so.8"]["summary"] == "libcudnn.so.8 8.6.0"
    assert findings["library.ptxas"]["status"] == findings["library.libdevice"]["status"] == "pass"
    assert findings["training.cpu"]["summary"] == TRAINED
    assert findings["training.gpu"]["status"] == "skip"
    assert bytes_under(researcher.home) < 5_000_000


def test_the_environment_is_dated_compiled_and_has_its_own_pip(researcher):
    path = researcher.environment(NAME)
    assert min(each.lstat().st_mtime for each in path.resolve().rglob("*")) > time.time() - 7200
    assert (path / "lib/python3.8/site-packages/numpy/__pycache__/matlib.cpython-38.pyc").exists()
    assert str(path.resolve()) in researcher.envkit("run", NAME, "--", "pip", "--version").stdout


def test_other_programs_get_only_cuda_from_the_environment(researcher):
    # It is written in C++.
    loaded = researcher.envkit("run", NAME, "--", "ldd", need("patchelf")).stdout
    assert "libstdc++.so.6 => /" in loaded
    assert str(researcher.scratch) not in loaded


def test_a_hidden_cusolver_is_named_and_tensorflow_agrees(researcher, simulated_driver):
    library = researcher.environment(NAME) / "lib/libcusolver.so.10"
    hidden = library.rename(library.with_name("hidden"))
    try:
        findings = researcher.findings(NAME, status=1, **with_gpu(simulated_driver))
        listed = list_gpus(researcher, NAME, simulated_driver)
    finally:
        hidden.rename(library)
    assert [n for n, f in findings.items() if f["status"] == "fail"] == [
        "library.libcusolver.so.10"
    ]
    assert listed.stdout == "0\n"
    assert "Could not load dynamic library 'libcusolver.so.10'" in listed.stderr


# In CI, the jobs of Apocrita and Argo train in a venv and in a target.
@pytest.mark.full
@pytest.mark.parametrize(
    ("entry", "kind"),
    [(NAME, "venv"), (NAME, "target"), ("tf-2.4-cpu", "conda"), ("tf-2.15-cpu", "target")],
)
def test_the_other_kinds_train(researcher, simulated_driver, entry, kind):
    researcher.envkit("create", entry, "--kind", kind, "--name", "other")
    try:
        assert researcher.findings("other")["training.cpu"]["summary"] == TRAINED
        assert list_gpus(researcher, "other", simulated_driver).stdout == f"{int(entry == NAME)}\n"
        pip = researcher.envkit("run", "other", "--", "pip", "install", "iniconfig==1.1.1")
        code = "import iniconfig; print(iniconfig.__file__)"
        where = researcher.envkit("run", "other", "--", "python", "-c", code).stdout
        assert where.startswith(str(researcher.environment("other").resolve())), pip.stdout
    finally:
        researcher.envkit("remove", "other", "--yes")


@pytest.mark.full
def test_another_python_and_extras_resolve_under_the_same_pins(researcher):
    researcher.envkit(
        "create", "tf-2.4-cpu", "--python", "3.7", "--with", "pandas", "--name", "py37"
    )
    code = "import sys, pandas, tensorflow, numpy; print(sys.version_info[1], numpy.__version__)"
    assert researcher.envkit("run", "py37", "--", "python", "-c", code).stdout == "7 1.19.5\n"
    researcher.envkit("remove", "py37", "--yes")


@pytest.mark.full
def test_conda_itself_activates_it(researcher, public, simulated_driver):
    get_conda = (
        "import asyncio, os, rattler, sys\n"
        "records = asyncio.run(rattler.solve(['conda-forge'], ['conda', 'python 3.12.*'],"
        " virtual_packages=rattler.VirtualPackage.detect()))\n"
        "asyncio.run(rattler.install(records, sys.argv[1], show_progress=False))\n"
        "os._exit(0)"
    )
    python = f"{researcher.command[0].rpartition('/')[0]}/python"
    conda = researcher.scratch / "conda"
    researcher.run(python, "-c", get_conda, conda, XDG_CACHE_HOME=researcher.scratch / "cache")
    script = (
        f". {conda}/etc/profile.d/conda.sh; conda activate {researcher.environment(NAME)}\n"
        f'python -c "{LIST_GPUS}"; conda list --json -f cudatoolkit; echo\n'
        'conda deactivate; echo "$LD_LIBRARY_PATH ${KERAS_HOME-unset}"'
    )
    gpus, *listed, after = researcher.run(
        "bash", "-ec", script, **with_gpu(simulated_driver)
    ).stdout.splitlines()
    assert (gpus, after) == ("1", f"{simulated_driver} unset")
    assert json.loads("".join(listed))[0]["version"] == "11.0.3"


@pytest.mark.full
def test_an_installation_from_a_git_url_has_its_data_files(researcher, public, public_python):
    need("git")
    venv = public / "from-git"
    subprocess.run([*UV, "venv", "--python", public_python, venv], check=True)
    subprocess.run([*UV, "pip", "install", "--python", venv, f"git+file://{CHECKOUT}"], check=True)
    from_git = replace(researcher, command=[venv / "bin/envkit"])
    plan = ("create", NAME, "--site", "argo", "--name", "from-git", "--dry-run")
    assert from_git.json(*plan) == researcher.json(*plan)


def test_the_smoke_training_can_fail(researcher, source):
    assert run_probe(researcher, source, "smoke_guards.py").stdout.split()[-1] == "guarded"


def test_the_entrys_facts_are_those_of_its_binaries(researcher):
    record = find(str(researcher.environment(NAME)))
    assert disagreements(record) == []
    [later] = load_matrix().candidates("tf-2.16-gpu")
    entry = structs.replace(record.entry, code=structs.replace(later.code, sonames=()))
    wrong = structs.replace(record, entry=entry)
    assert "the wheel's native is (35, 50, 60, 70, 75, 80)" in disagreements(wrong)


@pytest.mark.full
def test_inspect_drafts_a_table_that_a_matrix_file_takes(account):
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.6", "--no-cache-dir"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", account.scratch]
    subprocess.run([*download, *options, "tensorflow-gpu==1.4.1"], check=True)
    draft = account.envkit("matrix", "inspect", next(account.scratch.glob("*.whl"))).stdout
    (account.folder / "lab.toml").write_text(f"version = 1\n{draft}")
    drafted = account.json("matrix", "show", "tf-1.4-gpu", "--matrix", account.folder / "lab.toml")
    assert drafted["native"] == drafted["ptx"] == [30, 35, 37, 52, 60, 61]
    assert (drafted["compiled_cuda"], drafted["compiled_cudnn"]) == ("8.0", "6")
    assert "libcusolver.so.8.0" in drafted["sonames"]
