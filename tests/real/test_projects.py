"""Projects' files built for real, and each export given to the tool that it is for."""

import json
import subprocess
import sys

import pytest
from support import UV, need, need_root

pytestmark = pytest.mark.real
APOCRITA = "Keras==2.4.3\nmatplotlib==3.4.1\npandas==1.2.4\nsklearn\ntensorflow==2.4.1\n"
FREEZE = (
    "import json, pkg_resources, tensorflow\n"
    "print(json.dumps({d.key.replace('_', '-'): d.version for d in pkg_resources.working_set}))"
)
RUN_NOTEBOOK = (
    "import nbclient, nbformat, sys\n"
    "notebook = nbformat.read(sys.argv[1], 4); nbformat.validate(notebook)\n"
    "nbclient.NotebookClient(notebook, timeout=300).execute()\n"
    "print(*[o.text for c in notebook.cells for o in c.get('outputs', []) if o.name == 'stdout'])"
)


def python(account, name, code, *arguments):
    return account.envkit("run", name, "--", "python", "-c", code, *arguments).stdout


@pytest.mark.full
def test_apocritas_list_then_add_ons_then_pip_then_colab(researcher):
    (researcher.home / "apocrita.txt").write_text(APOCRITA)
    created = researcher.json("create", "--file", "apocrita.txt", "--name", "project")
    try:
        assert (created["entry"], created["import_faults"]) == ("tf-2.4-gpu", {})
        researcher.envkit(
            "run", "project", "--", "pip", "install", "--upgrade", "numpy", "protobuf"
        )
        assert researcher.json("info", "project")["unlocked"] == {}
        add_ons = ("tensorflow-addons", "tensorflow-probability", "ipykernel", "nbclient")
        researcher.envkit("add", "project", *add_ons)
        code = (
            "import keras, tensorflow_addons as tfa, tensorflow_probability as tfp\n"
            "model = keras.Sequential([tfa.layers.Maxout(1), keras.layers.Dense(1)])\n"
            "model.compile(tfa.optimizers.AdamW(0.1), 'mse')\n"
            "data = tfp.distributions.Normal(0, 1).sample([8, 2]); model.fit(data, data[:, 0])\n"
            "print(tfa.__version__, tfp.__version__)"
        )
        assert python(researcher, "project", code).splitlines()[-1] == "0.14.0 0.12.2"

        researcher.envkit("export", "project", "-o", "colab.ipynb")
        researcher.envkit("run", "project", "--", "pip", "uninstall", "--yes", "matplotlib")
        printed = python(researcher, "project", RUN_NOTEBOOK, "colab.ipynb")
        assert "No GPU" in printed
        assert "Trained on the CPU" in printed
        python(researcher, "project", "import matplotlib")
    finally:
        researcher.envkit("remove", "project", "--yes")


@pytest.mark.full
def test_a_tensorflow_1_sample_trains(researcher, source):
    sample = source / "tests/samples/11-sklearn-and-conflict.txt"
    created = researcher.json("create", "tf-cpu", "--file", sample, "--name", "sample")
    assert (created["entry"], created["import_faults"]) == ("tf-1.15-cpu", {})
    assert researcher.findings("sample")["training.cpu"]["status"] == "pass"
    researcher.envkit("remove", "sample", "--yes")


@pytest.fixture(scope="module")
def small(researcher):
    """The smallest real TensorFlow. Some of its packages come as source."""
    researcher.envkit(
        "create", "tf-1.8-cpu", "--kind", "conda", "--name", "small", "--with", "tqdm"
    )
    yield researcher.json("info", "small")["locked"]
    researcher.envkit("remove", "small", "--yes")


@pytest.mark.full
def test_repair_brings_back_lost_files_of_python_and_of_tensorflow(researcher, small):
    library = researcher.environment("small") / "lib/python3.6"
    for name in ("json/decoder.py", "site-packages/tensorflow/__init__.py"):
        (library / name).unlink()
    researcher.envkit("repair", "small")
    code = "import json, tensorflow; print(tensorflow.__version__)"
    assert python(researcher, "small", code) == "1.8.0\n"


@pytest.fixture(scope="module")
def tools(public, researcher):
    """micromamba from conda-forge, and conda-lock from PyPI."""
    folder = public / "tools"
    subprocess.run([*UV, "venv", "--python=/usr/bin/python3", folder], check=True)
    subprocess.run([*UV, "pip", "install", "--python", folder, "conda-lock"], check=True)
    fetch = (
        "import asyncio, os, rattler, sys\n"
        "records = asyncio.run(rattler.solve(['conda-forge'], ['micromamba'],"
        " virtual_packages=rattler.VirtualPackage.detect()))\n"
        "asyncio.run(rattler.install(records, sys.argv[1], show_progress=False)); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", fetch, folder / "mamba"], check=True)
    return folder / "mamba/bin/micromamba", folder / "bin/conda-lock"


@pytest.mark.full
@pytest.mark.parametrize("form", ["requirements.txt", "environment.yml", "conda-lock.yml"])
def test_each_tool_installs_the_locked_versions(researcher, small, tools, form):
    micromamba, conda_lock = tools
    prefix = researcher.scratch / f"by-{form}"
    researcher.envkit("export", "small", "--format", form, "-o", form)
    commands = {
        "requirements.txt": [
            [researcher.environment("small") / "bin/python", "-m", "venv", prefix],
            [prefix / "bin/python", "-m", "pip", "install", "--upgrade", "pip"],
            [prefix / "bin/python", "-m", "pip", "install", "--require-hashes", "-r", form],
        ],
        "environment.yml": [[micromamba, "create", "--yes", "--prefix", prefix, "--file", form]],
        "conda-lock.yml": [
            [conda_lock, "install", "--conda", micromamba, "--prefix", prefix, form]
        ],
    }
    caches = dict.fromkeys(["MAMBA_ROOT_PREFIX", "XDG_CACHE_HOME"], researcher.scratch / "caches")
    for command in commands[form]:
        researcher.run(*command, PIP_NO_COMPILE="0", **caches)
    installed = json.loads(researcher.run(prefix / "bin/python", "-c", FREEZE).stdout)
    assert {name: installed[name] for name in small["pypi"]} == small["pypi"]
    # envkit reads its own exports too.
    plan = researcher.json("create", "--file", form, "--name", "again", "--dry-run")
    assert (plan["entry"], plan["python"]) == ("tf-1.8-cpu", "3.6")


@pytest.mark.full
def test_a_bundle_installs_on_another_account_without_a_network(researcher, newcomer, small):
    need_root()
    researcher.envkit("export", "small", "--format", "bundle")
    other = newcomer("offline")
    other.user, become = (
        None,
        [need("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups"],
    )
    other.command = [need("unshare"), "--net", *become, *other.command]
    other.envkit("create", "--file", researcher.home / "small.envkit.tar")
    assert other.json("info")["locked"] == small
    assert other.findings()["training.cpu"]["status"] == "pass"
    other.envkit("remove", "tf-1.8-cpu", "--yes")
    (researcher.home / "small.envkit.tar").unlink()
