"""`envkit create --file FOLDER`, as far as the plan: its files, its date and its code."""

import datetime
import json
import re
from types import SimpleNamespace

import pytest
from repositories import commit, notebook, write_files
from support import CHECKOUT

from envkit.compat.gpus import parse_gpu
from envkit.compat.matrix import load_matrix
from envkit.compat.verdict import Target
from envkit.envs import catalog
from envkit.errors import EnvkitError, UsageError
from envkit.locks.names import name_of
from envkit.planning.plan import Request, make_plan
from envkit.projects.code import scan
from envkit.projects.dating import parse_date
from envkit.sites.loading import load_site
from envkit.sites.targets import Nodes

SAMPLES = CHECKOUT / "tests/samples/repositories"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
REFUSED = {
    "06-jax-pinned-lists-tf": "jax-0.4.23-gpu --anyway",
    "18-tf-1.9-pin": "tf-1.13-gpu --file",
}
MATRIX = load_matrix()
TF_1 = "import tensorflow as tf\nslim = tf.contrib.slim\n"


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


@pytest.fixture
def plan(tmp_path, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def plan(files=(), *, file=repo, gpu=None, entry=None, **options):
        write_files(repo, dict(files))
        nodes = Nodes((Target(gpus=(parse_gpu(gpu),) if gpu else ()),))
        prefix = str(tmp_path / "scratch")
        request = Request(entry, load_site("local"), nodes, prefix=prefix, file=file, **options)
        return make_plan(request, MATRIX)

    return plan


def said(plan):
    return " ".join(
        [*(each.text for each in plan.project.evidence.observations), *plan.project.notes]
    )


def added(plan):
    return sorted(change.package for change in plan.project.changes if change.action == "add")


@pytest.mark.parametrize("case", sorted(EXPECTED))
def test_the_samples(plan, tmp_path, case):
    expected = EXPECTED[case]
    # A copy, as the checkout's own history would date it.
    name, text = expected["file"], (SAMPLES / case / expected["file"]).read_text()
    file = write_files(tmp_path, {name: text}) / name
    if case in REFUSED:
        with pytest.raises(EnvkitError) as caught:
            plan(file=file)
        assert REFUSED[case] in caught.value.hint
        return
    planned = plan(file=file)
    assert planned.entry.name.startswith(expected["entry"])
    if not expected["needs_build"]:
        names = {planned.entry.package, *map(name_of, planned.packages)}
        assert set(expected["keeps"]) <= names
        assert not any(re.match("nvidia|icu", each) for each in (*names, *planned.conda_specs))


def test_a_folders_files_are_picked_and_joined(plan, repo):
    planned = plan(
        {
            "requirements.txt": "torch==2.0.1\nsix\n",
            "requirements-gpu.txt": "torch==2.1.2\ntqdm\nscipy==1.11.4\n-e .\n",
            "requirements-dev.txt": "pytest\n",
            "docs/requirements.txt": "sphinx\n",
            "setup.py": "setup(name='own', install_requires=['tqdm>=4', 'scipy<1', 'h5py'])",
            "env.yaml": "name: cartpole\n",
            ".python-version": "3.9.18\n",
        }
    )
    assert (planned.entry.name, planned.python) == ("torch-2.1-gpu", "3.9")
    assert planned.packages == ("scipy==1.11.4", "tqdm>=4", "h5py", f"-e {repo.as_uri()}")
    assert re.search(
        "requirements-gpu.txt: .*setup.py: .*Not used.*requirements-dev", said(planned)
    )


def test_a_lock_pins_what_the_manifest_asks_for_and_constrains_the_rest(plan):
    lock = "".join(
        f'[[package]]\nname = "{name}"\nversion = "{version}"\n'
        for name, version in (
            ("torch", "2.2.2"),
            ("tqdm", "4.66.1"),
            ("six", "1.15"),
            ("idna", "3"),
        )
    )
    manifest = '[project]\ndependencies = ["torch", "tqdm", "six>=1.16"]'
    planned = plan({"pyproject.toml": manifest, "poetry.lock": lock + "[metadata]"})
    assert planned.entry.version == "2.2.2"
    assert planned.packages_and_constraints[:2] == ("tqdm==4.66.1", "six>=1.16")
    assert planned.packages_and_constraints[2].endswith("idna==3")
    assert "out of date for six" in said(planned)


def test_a_project_in_a_subfolder_is_found_and_several_are_named(plan):
    assert plan({"code/requirements.txt": "jax==0.6.2"}).entry.name == "jax-0.6-gpu"
    with pytest.raises(UsageError, match="several projects: code, other"):
        plan({"other/requirements.txt": "torch"})


def test_a_folder_with_nothing_to_go_by_is_refused(plan):
    with pytest.raises(UsageError, match="no list of packages and no Python code"):
        plan({"README.md": ""})


def test_an_unknown_group_is_refused_with_those_that_there_are(plan):
    files = {
        "pyproject.toml": '[project]\ndependencies = ["jax"]\noptional-dependencies.plot = ["six"]'
    }
    assert plan(files, extras=["Plot"]).packages == ("six",)
    with pytest.raises(UsageError) as caught:
        plan(files, extras=["plots"])
    assert "Did you mean plot?" in caught.value.hint


def test_the_last_commit_to_the_dependencies_dates_a_project(plan, repo):
    commit(repo, {"requirements.txt": "torch\ntqdm\n"}, "2021-07-01")
    commit(repo, {"README.md": "Cite us."}, "2025-01-01")
    for file in (repo, repo / "requirements.txt"):
        planned = plan(file=file)
        assert planned.entry.name == "torch-1.9-gpu"
        assert planned.project.evidence.date == datetime.date(2021, 7, 1)
    assert plan(as_of=parse_date("2024-08")).entry.name == "torch-2.4-gpu"


@pytest.mark.parametrize(
    ("gpu", "entry"),
    [("V100", "torch-1.9-gpu"), ("A100", "torch-1.13-gpu"), ("H100", "torch-2.1-gpu")],
)
def test_the_release_moves_forward_only_as_far_as_the_gpu_requires(plan, repo, gpu, entry):
    commit(repo, {"requirements.txt": "torch\n"}, "2021-07-01")
    planned = plan(gpu=gpu)
    assert planned.entry.name == entry
    assert ("moves forward" in said(planned)) == (gpu != "V100")
    evidence = planned.project.evidence
    assert evidence.date == datetime.date(2021, 7, 1)
    assert planned.python == ("3.8" if gpu == "V100" else "3.9")
    assert (evidence.other_date is not None) == (gpu != "V100")


def test_the_libraries_of_jax_move_with_it_and_the_date_waits_for_wheels(plan, repo):
    commit(repo, {"requirements.txt": "jax\nflax\n"}, "2020-07-01")
    planned = plan()
    evidence = planned.project.evidence
    assert (planned.python, evidence.date.year) == ("3.9", 2024)
    assert evidence.other_date == datetime.date(2021, 4, 1)


def test_a_date_takes_a_floor_past_its_major_release_only_with_a_note(plan):
    planned = plan({"requirements.txt": "tensorflow>=1.13"}, as_of=parse_date("2021-01"))
    assert planned.entry.name == "tf-2.4-gpu" and "floor is in 1.x" in said(planned)


def test_a_neglected_environment_file_does_not_decide(plan, repo):
    commit(repo, {"environment.yml": "dependencies:\n- pytorch=1.7.1\n- ffmpeg\n"}, "2021-01-01")
    assert plan().entry.name == "torch-1.7-gpu"
    commit(repo, {"requirements.txt": "torch==2.2.2\n"}, "2024-04-01")
    assert (plan().entry.name, plan().conda_specs) == ("torch-2.2-gpu", ("ffmpeg",))


@pytest.mark.parametrize("text", ["yesterday", "01/02/2021", "2021-13-01", "1999", "2021-02-30"])
def test_a_date_that_is_none_or_ambiguous_is_refused(text):
    with pytest.raises(UsageError, match="--as-of takes a date"):
        parse_date(text)


@pytest.mark.parametrize(
    ("name", "text", "version", "python"),
    [
        ("requirements.txt", "torch\npandas==0.25.1\ntqdm==4.50.0", "1.6.0", "3.7"),
        ("requirements.txt", "torch\npytorch-lightning<1.6", "1.11.0", "3.9"),
        ("requirements.txt", "torchtext", "2.3.1", "3.11"),
        ("requirements.txt", "jax\nflax==0.8.4", "0.4.28", "3.11"),
        ("environment.yml", "dependencies: [pytorch, cudatoolkit=11.3]", "1.12.1", "3.9"),
        ("environment.yml", "dependencies: [tensorflow-gpu, cudatoolkit=10.1]", "2.3.4", "3.8"),
    ],
)
def test_other_pins_bound_the_release_and_the_python(plan, name, text, version, python):
    planned = plan({name: text})
    assert (planned.entry.version, planned.python) == (version, python)


@pytest.mark.parametrize(
    ("code", "entry"),
    [
        (TF_1, "tf-1.15-gpu"),
        ("import tensorflow as tf\nprint 'Python 2'\ns = tf.Session()", "tf-1.15-gpu"),
        ("from keras.engine import Layer", "tf-2.12-gpu"),
        ("import tensorflow as tf\ntf.estimator.Estimator", "tf-2.15-gpu"),
        ("import tensorflow.compat.v1 as tf\ns = tf.Session()", "tf-2.22-gpu"),
        ("import tensorflow as tf  # tf.contrib\n'''\ntf.Session()\n'''", "tf-2.22-gpu"),
        ("import tensorflow as tf\nif tf.__version__ < '2':\n    tf.Session()", "tf-2.22-gpu"),
    ],
)
def test_the_code_tells_the_generation_of_the_api(plan, code, entry):
    assert plan({"requirements.txt": "tensorflow", "train.py": code}).entry.name == entry


def test_a_pin_that_the_code_contradicts_is_installed_with_a_note(plan):
    planned = plan({"requirements.txt": "tensorflow==2.9.3", "model.py": TF_1})
    assert planned.entry.name == "tf-2.9-gpu"
    assert "model.py, line 2 uses tf.contrib, which TensorFlow 2.9.3 lacks" in said(planned)


def test_code_that_no_release_runs_on_the_gpu_gets_the_reason_and_a_command(plan, repo):
    with pytest.raises(EnvkitError) as caught:
        plan({"requirements.txt": "tensorflow", "model.py": TF_1}, gpu="A100")
    assert "uses tf.contrib" in caught.value.detail
    assert caught.value.hint.endswith(f"envkit create tf-2.4-gpu --file {repo} --anyway")
    assert plan(entry="tf-2.4-gpu", gpu="A100", anyway=True).entry.name == "tf-2.4-gpu"


def test_the_code_tells_which_framework_gets_the_gpu(plan):
    files = {
        "data.py": "import tensorflow",
        "a.py": "import jax",
        "b.ipynb": notebook("import optax"),
    }
    planned = plan({"requirements.txt": "tensorflow\n"} | files)
    assert planned.entry.family == "jax-gpu" and "tensorflow" in planned.packages
    assert "JAX gets the GPU: the code imports" in said(planned)


def test_only_known_packages_that_the_code_needs_are_added(plan):
    script = (
        "import os, yaml, numpy as np\nfrom sklearn.svm import (\n    SVC,\n)\nimport torch\n"
        "import faiss, datasets, utils, somebodys_module\nfrom . import h5py\n"
        "try:\n    import wandb\nexcept ImportError:\n    pass\n"
        "def plot():\n    import matplotlib\n"
        "'''\nimport nltk\n'''\nif __name__ == '__main__':\n    import fire\n"
    )
    planned = plan(
        {
            "requirements.txt": "torch\nfaiss-gpu\nnumpy\n",
            "train.py": script,
            "datasets/__init__.py": "",
            "lib/utils.py": "",
            "lib/timm/timm.py": "from timm import blocks",
            "lib/timm/blocks.py": "",
            "loggers/__init__.py": "",
            "loggers/mlflow.py": "import mlflow",
            "demo.ipynb": notebook("%matplotlib inline\n!ls\nimport cv2", "%%bash\nimport pandas"),
            "broken.ipynb": "{",
            "tests/test_a.py": "import pytest",
            "venv/pyvenv.cfg": "",
            "venv/lib/a.py": "import requests",
            "other/requirements.txt": "",
            "other/run.py": "import scipy",
        }
    )
    assert added(planned) == ["fire", "mlflow", "opencv-python-headless", "pyyaml", "scikit-learn"]
    assert re.search("Not added.*wandb, matplotlib", said(planned))
    assert "1 more were unreadable" in said(planned)


def test_a_named_file_gets_no_packages_from_the_code(plan, repo):
    commit(repo, {"requirements.txt": "tensorflow", "a.py": f"import yaml\n{TF_1}"}, "2023-01-01")
    planned = plan(file=repo / "requirements.txt")
    assert (planned.entry.name, planned.packages) == ("tf-1.15-gpu", ())


def test_past_the_limit_the_main_code_is_read_first(plan, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILES", 1)
    planned = plan({"docs/conf.py": "import jax", "src/deep/net.py": "import torch"})
    assert planned.entry.family == "torch-gpu" and "1 more" in said(planned)


def test_a_dry_run_fits_one_screen(account):
    freeze = "".join(f"package{number}==1\npyobjc-{number}==1\n" for number in range(200))
    write_files(account.home, {"p/requirements.txt": f"torch\n{freeze}", "p/a.py": "import yaml"})
    done = account.envkit("create", "--file", "p", "--dry-run")
    assert sum(1 + len(line) // 100 for line in (done.stdout + done.stderr).splitlines()) <= 24
    planned = account.json("create", "--file", "p", "--dry-run", "--as-of", "2024-08-01")
    assert planned["as_of"] == "2024-08-01"
    assert {each["subject"] for each in planned["evidence"]} == {"file", "date", "code", "release"}


def test_a_member_of_a_uv_workspace_comes_from_its_folder(plan, repo):
    manifest = """
        [project]
        name = "robots"
        dependencies = ["torch", "robot-client"]
        [tool.uv]
        sources.robot-client.workspace = true
        workspace.members = ["packages/*"]
    """
    member = '[project]\nname = "Robot_Client"'
    made = plan({"pyproject.toml": manifest, "packages/client/pyproject.toml": member})
    assert made.packages == (f"-e {(repo / 'packages/client').as_uri()}",)


def test_a_rerun_keeps_the_release_that_a_name_has_unless_it_is_forced(plan, repo, monkeypatch):
    earlier = SimpleNamespace(entry=MATRIX.candidates("torch-2.7-gpu")[-1], packed=False)
    monkeypatch.setattr(catalog, "by_name", {"paper": earlier}.get)
    monkeypatch.setattr(catalog, "is_here", lambda record: True)
    commit(repo, {"requirements.txt": "torch"}, "2023-06-01")
    assert plan(name="paper").entry.name == "torch-2.7-gpu"
    assert plan(name="paper", force=True).entry.name == "torch-2.0-gpu"
    assert plan({"requirements.txt": "torch<2.1"}, name="paper").entry.name == "torch-2.0-gpu"


def test_a_build_from_conda_gets_the_python_that_its_companion_has_there(plan):
    planned = plan({"requirements.txt": "torch==1.11.0\ntorchvision"}, gpu="A100")
    assert (planned.entry.name, planned.python) == ("torch-1.11-gpu-cuda11", "3.7")


def test_a_package_is_added_under_its_modules_name_if_the_project_itself_names_it(plan):
    manifest = '[project]\nname = "own"\ndependencies = ["torch"]\n'
    manifest += '[project.optional-dependencies]\ndev = ["typer-config", "unused"]\n'
    readme = "`pip install -U seml==0.1`\n    pip install inhouse -i https://lab.example/simple\n"
    planned = plan(
        {
            "pyproject.toml": manifest,
            "README.md": readme,
            "train.py": "import torch, typer_config, seml, inhouse, unheard_of",
            "demo.ipynb": notebook('!pip install -q "pandas<2" mshr2\nimport pandas, mshr2'),
        }
    )
    assert added(planned) == ["mshr2", "pandas", "seml", "typer-config"]
    assert {"pandas<2", "seml"} <= set(planned.packages)


@pytest.mark.parametrize(("old_files", "major"), [(1, "2"), (3, "1")])
def test_a_leftover_script_does_not_hold_a_project_to_tensorflow_1(plan, repo, old_files, major):
    files = {f"new{n}.py": "import tensorflow as tf" for n in range(15)}
    files |= {f"old{n}.py": "import tensorflow as tf\ntf.app.run()" for n in range(old_files)}
    commit(repo, files | {"requirements.txt": "tensorflow"}, "2023-02-17")
    planned = plan()
    assert planned.entry.version[0] == major
    assert ("old0.py." in said(planned)) == (major == "2")


def test_a_placeholder_for_a_version_is_no_reason_to_pass_a_file_over(plan):
    files = {"requirements_gpu.txt": "jax[cuda]>=version", "requirements_cpu.txt": "jax==0.3.5"}
    assert plan(files).entry.family == "jax-gpu"


def test_tensorflow_keeps_its_own_keras_beside_another_framework(plan):
    files = {"requirements.txt": "jax\ntensorflow==2.15.0\nkeras==2.15.0", "a.py": "import jax"}
    planned = plan(files)
    assert planned.entry.family == "jax-gpu" and "keras==2.15.0" in planned.packages
