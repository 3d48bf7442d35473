"""Each site's guide as envkit commands: real TensorFlow, real schedulers, no network in the job.

The nodes' driver is simulated. It gets a job past its check for a GPU; the training is on the CPU.
tests/cluster submits each site's directives with the tiny framework.
"""

import json
import re
import shutil
from dataclasses import replace

import pytest
from datasets import dataset_proxy
from module_systems import find_module_system, write_module
from schedulers import finished

from envkit.jobs.script import OLD_THREADS_NOTE

pytestmark = pytest.mark.real
ENTRY = "tf-2.4-gpu"


@pytest.fixture(scope="module")
def prefetched(researcher, public):
    with dataset_proxy(public) as (variables, requests):
        command = ("keras", "prefetch", "--env", ENTRY)
        first = researcher.json(*command, "Fashion-MNIST", **variables)
        again = researcher.json(*command, "fashion_mnist", **variables)
        asked = len(requests)
        absent = researcher.json(*command, "mnist", status=1, **variables)
    return first, again, asked, absent


@pytest.fixture
def user(researcher, prefetched):
    """Sharing the researcher's cache and data sets."""
    yield replace(researcher, variables=researcher.variables | {"USER": "nobody"})
    researcher.home.chmod(0o755)
    researcher.envkit("remove", "site", "--yes")


@pytest.fixture
def train(source):
    return ("--", "python", "-B", source / "tests/probes/train.py")


def create(user, site, *options):
    return user.json("create", *options, "--site", site, "--name", "site", "--prefix", user.scratch)


def results(cluster, user, site, *arguments):
    job = cluster.login(user).json("job", "site", "--site", site, "--submit", *arguments)
    logs = finished(cluster, job)
    assert logs
    found = [json.loads(log.splitlines()[-1]) if "learned" in log else log for log in logs]
    for each in found:
        assert (each["learned"], each["network"]) == (True, False), logs
    return found


def sweep(cluster, user, source, kind):
    script = ("python", "-B", source / "tests/probes/sweep.py", kind)
    done = cluster.login(user).envkit("run", "site", "--", *script)
    found = json.loads(done.stdout.splitlines()[-1])
    assert [(each["batch_size"], each["learned"]) for each in found] == [(16, True), (64, True)]
    return found


def test_prefetch_fills_the_linked_folder_once(researcher, prefetched):
    first, again, asked, absent = prefetched
    folder = researcher.scratch / ".keras/datasets"
    assert (first["fetched"], again["fetched"], asked) == ([f"{folder}/fashion-mnist"], [], 4)
    assert "Cannot fetch mnist" in absent["error"]
    assert [path.name for path in folder.iterdir()] == ["fashion-mnist"]
    unknown = researcher.json("keras", "prefetch", "--env", ENTRY, "cifar", status=2)
    assert "Did you mean cifar10" in unknown["hint"]


@pytest.mark.full
def test_a_models_weights_that_cannot_be_had_leave_nothing(researcher, public):
    with dataset_proxy(public) as (variables, requests):
        told = researcher.json("prefetch", "keras:MobileNet", "--env", ENTRY, status=1, **variables)
    assert told["error"] == "Cannot fetch mobilenet." and "mobilenet" in requests[0]
    assert not list(researcher.scratch.glob(".keras/models/*"))


def test_argo_with_a_read_only_home(slurm, user, train):
    assert create(user, "argo", ENTRY)["kind"] == "target"
    user.home.chmod(0o555)
    [result] = results(slurm, user, "argo", "--time", "0-00:15", *train, "32")
    assert result["granted"] == "0"
    assert list(user.scratch.glob("train-*.out"))
    user.envkit("run", "site", "--", "pip", "install", "iniconfig==1.1.1")
    assert (user.environment("site") / "iniconfig").is_dir()


@pytest.mark.full
def test_jean_zay_with_a_dask_sweep(slurm, user, source):
    user.variables["IDRPROJ"] = "abc"
    create(user, "jean-zay", ENTRY, "--with", "dask-jobqueue")
    assert all(each["granted"] for each in sweep(slurm, user, source, "SLURMCluster"))


@pytest.mark.full
def test_jean_zay_with_an_array(slurm, user, train):
    user.variables["IDRPROJ"] = "abc"
    create(user, "jean-zay", ENTRY)
    found = results(slurm, user, "jean-zay", "--each", "16", "--each", "64", *train)
    assert [each["batch_size"] for each in found] == [16, 64]


@pytest.mark.full
def test_bu_scc_with_todays_dask(gridengine, user, train, source):
    create(user, "bu-scc", ENTRY, "--with", "dask-jobqueue>=0.8")
    results(gridengine, user, "bu-scc", "--cpus", "4", *train, "32")
    gridengine.login(user).envkit("dask", "site", "--site", "bu-scc")
    sweep(gridengine, user, source, "SGECluster")


@pytest.mark.full
def test_sherlock_and_its_doctor(slurm, user, train):
    create(user, "sherlock", ENTRY)
    results(slurm, user, "sherlock", "--cpus", "20", "--time", "1-", *train, "32")
    visit = ("doctor", "site", "--site", "sherlock", "--submit", "--all-gpu-types")
    jobs = slurm.login(user).json(*visit, status=1)["jobs"]
    (user.home / ".local/state/envkit/nodes.json").unlink()
    assert [job["node"]["host"] for job in jobs] == ["volta1", "ampere1"]
    for job in jobs:
        failed = [each["id"] for each in job["findings"] if each["status"] == "fail"]
        assert failed == ["training.gpu.0"]


@pytest.fixture(scope="module")
def cuda_modules(researcher, public):
    """NVIDIA's real libraries, laid out as a site's installation."""
    own, root = researcher.environment(ENTRY).resolve(), public / "cuda-modules"
    nvidia = own / "lib/python3.8/site-packages/nvidia"
    cuda, tree = root / "cuda-11.0.3", root / "modules"
    (cuda / "lib64").mkdir(parents=True)
    for library in own.glob("lib/lib[cn][uv]*.so.1[01]*"):
        (cuda / "lib64" / library.name).symlink_to(library)
    for name in ("bin", "nvvm"):
        (cuda / name).symlink_to(nvidia / "cuda_nvcc" / name)
    shutil.copytree(cuda, root / "cuda-11.2.2", symlinks=True)
    (root / "cuda-11.2.2/lib64/libcusolver.so.10").unlink()
    for version in ("11.0.3", "11.2.2"):
        path = f"prepend-path LD_LIBRARY_PATH {root}/cuda-{version}/lib64"
        write_module(tree, f"cuda/{version}", "conflict cuda", path)
        path = f"prepend-path LD_LIBRARY_PATH {nvidia}/cudnn/lib"
        write_module(tree, f"cudnn/8.6.0-cuda{version[:4]}", f"module load cuda/{version}", path)
    return tree


@pytest.mark.parametrize(
    "system", ["MODULES_CMD", pytest.param("LMOD_CMD", marks=pytest.mark.full)]
)
def test_apocrita_on_its_cuda_modules(gridengine, user, train, cuda_modules, system):
    user.variables |= find_module_system(system).variables(cuda_modules)
    created = create(user, "apocrita", ENTRY, "--cuda", "modules")
    assert created["modules"] == ["cuda/11.0.3", "cudnn/8.6.0-cuda11.0"]
    info = user.json("info", "site")
    assert (info["cuda"], info["cudnn"], info["locked"]["conda"].get("cudatoolkit")) == (
        "11.0.221",
        "8.6.0",
        None,
    )
    assert not any(name.startswith("nvidia") for name in info["locked"]["pypi"])
    [result] = results(gridengine, user, "apocrita", "--time", "240:0:0", *train, "32")
    assert "libcudart.so.11.0" in result["cudart"]


@pytest.mark.full
def test_a_module_with_a_gpu_build(slurm, user, researcher, train, cuda_modules):
    bin_folder = researcher.environment(ENTRY).resolve() / "bin"
    write_module(cuda_modules, "tensorflow/gpu/2.4", f"prepend-path PATH {bin_folder}")
    user.variables |= find_module_system("LMOD_CMD").variables(cuda_modules)
    created = create(user, "argo", "--module", "tensorflow/gpu/2.4", "--with", "click")
    # It has its CUDA beside its Python, and its cuDNN as a wheel.
    assert (created["entry"], created["modules"]) == (ENTRY, ["tensorflow/gpu/2.4"])
    assert list(user.json("info", "site")["locked"]["pypi"]) == ["click"]
    results(slurm, user, "argo", *train, "32")


@pytest.fixture(scope="module")
def tensorflow_module(researcher, public):
    """TensorFlow 1.8 on Python 3.6, as Argo's administrators had installed it."""
    researcher.envkit("create", "tf-1.8-cpu", "--kind", "conda", "--name", "sites-own")
    folder, tree = researcher.environment("sites-own").resolve(), public / "argo-modules"
    write_module(tree, "tensorflow/cpu/1.8.0-py36", f"prepend-path PATH {folder}/bin")
    yield folder, tree
    researcher.envkit("remove", "sites-own", "--yes")


@pytest.mark.full
def test_argos_own_way_on_a_tensorflow_module(slurm, gridengine, user, tensorflow_module):
    folder, tree = tensorflow_module
    user.variables |= find_module_system("MODULES_CMD").variables(tree)
    extras = ("--with", "keras==2.2.0", "--with", "pandas")
    created = create(
        user, "argo", "--kind", "target", "--module", "tensorflow/cpu/1.8.0-py36", *extras
    )
    assert created["entry"] == "tf-1.8-cpu"
    added = set(user.json("info", "site")["locked"]["pypi"])
    assert {"keras", "pandas", "scipy"} <= added
    assert not {"numpy", "six", "h5py", "protobuf", "tensorflow"} & added
    assert user.findings("site")["training.cpu"]["status"] == "pass"
    code = (
        "import keras, numpy, pandas\n"
        "model = keras.Sequential([keras.layers.Dense(1, input_shape=[2])])\n"
        "model.compile('sgd', 'mse'); model.fit(numpy.eye(2), numpy.ones(2), verbose=0)\n"
        "print(numpy.__file__)"
    )
    job = slurm.login(user).json(
        "job", "site", "--site=argo", "--submit", "--", "python", "-c", code
    )
    assert finished(slurm, job)[0].splitlines()[-1].startswith(str(folder))

    # The note for BU's thread limit, run as it is printed.
    config = re.sub(r"\s+", " ", "".join(OLD_THREADS_NOTE[1:3]))
    code = (
        "import os, tensorflow as tf\ncount = lambda: len(os.listdir('/proc/self/task'))\n"
        f"before = count(); session = tf.Session(config={config}); print(count() - before)"
    )
    options = ("--site=bu-scc", "--cpus=6", "--submit", "--", "python", "-c", code)
    job = gridengine.login(user).json("job", "site", *options)
    # Five within an op, one between ops, and one that every session starts.
    assert finished(gridengine, job)[0].splitlines()[-1] == "7"
