"""What `create` decides before it writes or downloads anything."""

import pytest
from support import CHECKOUT, files_under, need, need_root

DRY = ("create", "--dry-run")


def test_the_dry_run_follows_the_contract_without_a_network(account):
    need_root()
    account.command = [need("unshare"), "-n", *account.command]
    plan = account.json(*DRY, "tf-2.4-gpu", "--prefix", account.scratch, "--with", "pandas>=1")
    assert (
        plan.items()
        >= {
            "entry": "tf-2.4-gpu",
            "name": "tf-2.4-gpu",
            "kind": "conda",
            "path": f"{account.scratch}/envkit/envs/tf-2.4-gpu",
            "packages": ["pandas>=1"],
            "changes": [],
        }.items()
    )
    assert account.json("matrix", "check", "tf-2.4-gpu", "--gpu", "k80")["verdict"] == "works"
    assert files_under(account.folder) == ["home", "scratch"]


@pytest.mark.parametrize(
    ("entry", "kind"), [("tf-2.4-gpu", "conda"), ("tf-2.4-cpu", "venv"), ("tf-2.22-gpu", "venv")]
)
def test_the_default_kind_is_conda_where_cuda_comes_from_conda_forge(account, entry, kind):
    assert account.json(*DRY, entry)["kind"] == kind


def test_default_prefixes_are_taken_in_order_and_named(account):
    variables = {
        name: account.folder / name for name in ("ENVKIT_PREFIX", "SCRATCH", "OAK", "WORK")
    }
    for name, folder in variables.items():
        done = account.envkit(*DRY, "tf-2.4-gpu", **variables)
        assert f"{folder} (${name})" in done.stderr
        assert f"{folder}/envkit/envs/tf-2.4-gpu" in done.stdout
        variables[name] = ""
    errors = account.envkit(*DRY, "tf-2.4-gpu", **variables).stderr
    assert f"{account.home}/.local/share (your data directory)" in errors
    assert "in your home" in errors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--prefix", ""], "--prefix is empty"),
        (["--prefix="], "--prefix is empty"),
        (["--prefix"], "--prefix is empty"),
        (["--prefix", "--force"], "--prefix is empty"),
        (["--prefix", "--name", "x"], "--prefix is empty"),
        (["--prefix", "$SCRATCH"], "contains '$'"),
        (["--prefix", "a:b"], "contains ':'"),
        (["--prefix", "it's"], "contains"),
        (["--prefix", "a\r"], "unprintable"),
        (["--prefix", "/etc/passwd/x"], "not a directory"),
        (["--prefix", "/".join(["x" * 50] * 5)], "too long"),
        (["--prefix", "x" * 300], "too long"),
        (["--prefix", CHECKOUT], "own source"),
        (["--name", "../x"], "cannot be an environment's name"),
        (["--name", ""], "cannot be an environment's name"),
        (["--kind", "vnev"], "Did you mean venv"),
        (["--python", "3.11"], "3.6, 3.7, 3.8"),
        (["--python", "new"], "not a Python version"),
        (["--with", "a b"], "not a package requirement"),
        (["--with", "a\n--index-url=x"], "not a package requirement"),
        (["--with", "TensorFlow_GPU"], "second copy"),
        (["--with", "requirements.txt"], "--file requirements.txt"),
        (["--gpu", "v1000"], "Did you mean v100"),
        (["--driver", "12.2"], "looks like a CUDA version"),
        (["--nonesuch"], "--help"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(account, arguments, words):
    assert words in account.envkit("create", "tf-2.4-gpu", *arguments, status=2).stderr
    assert files_under(account.folder) == ["home", "scratch"]


def test_an_error_under_json_is_one_json_document(account):
    error = account.json("create", "tf-2.4-gup", status=2)
    assert error["ok"] is False
    assert "tf-2.4-gpu" in error["hint"]


@pytest.mark.parametrize(
    ("target", "entry"),
    [
        ([], "tf-2.22-gpu"),
        (["--gpu", "v100", "--driver", "535.54"], "tf-2.22-gpu"),
        (["--gpu", "v100", "--driver", "470.82"], "tf-2.14-gpu"),
        (["--gpu", "v100", "--driver", "418.87"], "tf-2.3-gpu"),
        (["--gpu", "a100", "--gpu", "k80"], "tf-2.14-gpu"),
        (["--gpu", "k80|a100"], "tf-2.14-gpu"),
        (["--gpu", "gpu:v100:2,mps:200"], "tf-2.22-gpu"),
        (["--python", "3.8"], "tf-2.13-gpu"),
        (["--gpu", "gpu:a100:4(S:0,1),gpu:m40:2"], "tf-2.16-gpu"),
    ],
)
def test_a_family_name_picks_the_newest_gpu_build_that_fits(account, target, entry):
    assert account.json(*DRY, "tf-gpu", *target)["entry"] == entry


def test_this_nodes_gpu_is_the_target_unless_one_is_named(account, simulated_driver):
    k80 = {"LD_LIBRARY_PATH": simulated_driver, "CUDA_VISIBLE_DEVICES": None}
    k80 |= {"SIMULATED_GPU_ARCHITECTURE": "37", "SIMULATED_GPU_DRIVER": "470.82.01"}
    assert account.json(*DRY, "tf-gpu", **k80)["entry"] == "tf-2.14-gpu"
    assert account.json(*DRY, "tf-gpu", "--gpu", "h100", **k80)["entry"] == "tf-2.22-gpu"


def test_a_failing_pair_is_refused_unless_told_to_go_ahead(account):
    errors = account.envkit("create", "tf-2.15-gpu", "--gpu", "k80", status=1).stderr
    assert "tf-2.14-gpu" in errors
    assert files_under(account.folder) == ["home", "scratch"]
    assert account.json(*DRY, "tf-2.15-gpu", "--gpu", "k80", "--anyway")["entry"] == "tf-2.15-gpu"


def test_a_release_whose_cuda_no_registry_serves_says_so(account):
    assert "CUDA modules" in account.envkit("create", "tf-1.8-gpu", status=1).stderr
