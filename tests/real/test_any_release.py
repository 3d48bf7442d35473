"""A real exact release with a companion and a conda program, and real CUDA extensions."""

import shutil
from pathlib import Path

import pytest
from support import delete_later, faults, in_full_run

from envkit.binaries.library import read_library

pytestmark = pytest.mark.real
COMPILERS = ("*gcc*", "*g++*", "cc", "c++", "*cpp*", "clang*", "nvcc", "ld*", "as", "make", "ninja")


@pytest.mark.parametrize("is_purged", [False, *in_full_run(True)])
def test_an_exact_release_is_built_and_run(newcomer, source, is_purged):
    account, name = newcomer(f"exact-{is_purged}"), "torch-1.7.0-gpu"
    more = ("--with", "torchvision", "--with", "torchaudio", "--conda", "jq")
    made = account.json("create", name, *more, "--prefix", account.scratch)
    assert (made["version"], made["derived"], made["import_faults"]) == ("1.7.0", True, {})
    if is_purged:
        for file in (account.scratch / "envkit").rglob("*"):
            if file.is_file() and not file.is_symlink():
                file.unlink()
        assert [each["state"] for each in account.json("list")] == ["purged"]
        account.envkit("repair", name)
    findings = account.findings(name, "--gpu", "v100")
    assert (faults(findings), findings["training.cpu"]["status"]) == ({}, "pass")
    used = account.envkit("run", name, "--", "python", "-B", source / "tests/probes/companions.py")
    assert used.stdout.endswith("torchvision 0.8.1 and torchaudio 0.7.0 compute\n")
    assert account.envkit("run", name, "--", "jq", "-n", "1 + 1").stdout == "2\n"
    delete_later(account.scratch)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "gpu", "architecture"),
    [("torch-2.0-gpu", "a100", 80), ("torch-2.10-gpu", "l40s", 89), ("torch-2.16-gpu", "h100", 90)],
)
def test_a_cuda_extension_compiles_without_the_machines_compiler(newcomer, name, gpu, architecture):
    account = newcomer(f"extension-{name}")
    programs = account.folder / "bin"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not any(map(program.match, COMPILERS)):
            (programs / program.name).symlink_to(program)
    account.variables["PATH"] = programs
    project = shutil.copytree(Path(__file__).parent / "extension", account.home / "extension")
    project.chmod(0o777)
    options = ("--build-tools", "--gpu", gpu, "--with", project, "--prefix", account.scratch)
    account.envkit("create", name, *options)
    code = "import torch, scaled_add as s; print(s.scaled_add(torch.ones(1), torch.ones(1), 3))"
    assert account.prints(name, code) == "tensor([4.])"
    [binary] = account.site_packages(name).glob("scaled_add*.so")
    assert set(read_library(binary).native) == {architecture}
    delete_later(account.scratch)
