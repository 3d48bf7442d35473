"""Environments on a site's modules. The libraries here only have CUDA's names: see tests/real."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import tiny
from module_systems import find_module_system, with_lmod_in_ci, write_module
from schedulers import finished
from support import in_full_run, is_worked_in, need, wait_until

ENTRY = "tiny-1.0-gpu-site"
CUDA = {"11.0.3": "libcusolver.so.10", "11.2.2": "libcusolver.so.11"}
WHICH = "import ctypes; ctypes.CDLL('libcudnn.so.8'); print(open('/proc/self/maps').read())"


def library(folder, soname, version):
    folder.mkdir(parents=True, exist_ok=True)
    tiny.compile_library(folder, soname)
    real = (folder / soname).rename(folder / f"{soname.partition('.so')[0]}.so.{version}")
    (folder / soname).symlink_to(real.name)


@pytest.fixture(scope="session")
def software(public):
    need("cc")
    root = public / "software"
    for version, cusolver in CUDA.items():
        library(root / f"cuda-{version}/lib64", "libcudart.so.11.0", version)
        library(root / f"cuda-{version}/lib64", cusolver, "10.6.0")
    for version in ("8.1.1", "8.0.5", "7.6.5"):
        library(root / f"cudnn-{version}/lib64", f"libcudnn.so.{version[0]}", version)
    # As a site's own build does, this Python starts only with its module's library path.
    python = root / "python"
    ignored = shutil.ignore_patterns("test", "config-*", "sitecustomize.py", "EXTERNALLY-MANAGED")
    standard = f"lib/python{tiny.PYTHON}"
    shutil.copytree(f"/usr/{standard}", python / standard, ignore=ignored)
    tiny.compile_library(python / "lib", "libsite.so.1")
    (python / "bin").mkdir()
    program = python / f"bin/python{tiny.PYTHON}"
    shutil.copy(f"/usr/bin/python{tiny.PYTHON}", program)
    subprocess.run([need("patchelf"), "--add-needed", "libsite.so.1", program], check=True)
    (python / "bin/python3").symlink_to(program.name)
    packages = root / "tiny"
    install = [sys.executable, "-m", "zipfile", "-e"]
    for wheel in ("tiny/tiny-1.0.0", "helper/helper-1.0"):
        subprocess.run([*install, public / f"registry/simple/{wheel}-py3-none-any.whl", packages])
    (packages / "sitecustomize.py").write_text("import os; os.SITES_OWN = 1\n")
    return root


@pytest.fixture
def site(colleague, software, module_system):
    """An account, with an empty tree of modules."""
    account = colleague("on-modules")
    account.tree = account.folder / "modules"
    account.variables |= module_system.variables(account.tree)
    lines = [f"prepend-path PATH {software}/python/bin", "conflict python"]
    lines += [f"prepend-path LD_LIBRARY_PATH {software}/python/lib"]
    write_module(account.tree, "python/site", *lines)
    yield account
    # A job's sampler outlives it for a moment, and still writes.
    wait_until(lambda: not is_worked_in(account.folder))
    shutil.rmtree(account.folder)


def offer(tree, name, folder, *lines):
    family = f"conflict {name.rpartition('/')[0]}"
    write_module(tree, name, family, f"prepend-path LD_LIBRARY_PATH {folder}/lib64", *lines)


@pytest.fixture
def apocrita(site, software):
    """Each cuDNN loads its CUDA, and the newest pair lacks a library that the entry needs."""
    for version in CUDA:
        offer(site.tree, f"cuda/{version}", software / f"cuda-{version}")
    for name, cuda in (("8.1.1-cuda11.2", "11.2.2"), ("8.0.5-cuda11.0", "11.0.3")):
        offer(
            site.tree, f"cudnn/{name}", software / f"cudnn-{name[:5]}", f"module load cuda/{cuda}"
        )
    return site


def chosen(account, *options, **keywords):
    return account.json("create", ENTRY, "--cuda", "modules", "--dry-run", *options, **keywords)


@pytest.mark.parametrize(
    ("cuda", "cudnn"),
    [
        ("CUDA/11.0.2-GCC-9.3.0", "cuDNN/8.0.4.30-CUDA-11.0.2"),
        ("cuda11.0/toolkit/11.0.3", "cudnn8.0-cuda11.0/8.0.5.39"),
        ("libs/nvidia/cuda/11.0", "libs/cudnn/11.0-v8.0.5"),
        ("cudatoolkit/11", "cudnn/cuda-11.x/8.0.5"),
    ],
)
@with_lmod_in_ci
def test_any_spelling(site, software, cuda, cudnn):
    offer(site.tree, cuda, software / "cuda-11.0.3")
    offer(site.tree, cudnn, software / "cudnn-8.0.5")
    offer(site.tree, "cudnn/7.6.5", software / "cudnn-7.6.5")
    assert chosen(site)["modules"] == [cuda, cudnn]


def test_loading_decides_and_not_the_name(site, software):
    offer(site.tree, "cuda/11.0", software / "cuda-11.2.2")
    # It sets no library path at all.
    write_module(site.tree, "cuda/11.1", f"setenv CUDA_HOME {software}/cuda-11.0.3")
    offer(site.tree, "cudnn/8.0", software / "cudnn-8.0.5")
    cut = site.folder / "cut/lib64"
    cut.mkdir(parents=True)
    (cut / "libcudnn.so.8").write_bytes(b"\x7fELF")
    offer(site.tree, "cudnn/8.9", cut.parent)
    assert site.json("create", ENTRY, "--cuda", "modules")["modules"] == ["cuda/11.1", "cudnn/8.0"]
    findings = site.findings("--quick")
    assert findings["library.libcudart.so.11.0"]["evidence"].startswith(f"{software}/cuda-11.0.3")
    assert {f["status"] for name, f in findings.items() if "library" in name} == {"pass"}


def test_a_hierarchy(site, software, module_system):
    below_gcc, below_cuda = site.folder / "gcc9", site.folder / "gcc9-cuda11"
    write_module(site.tree, "gcc/9", f"prepend-path MODULEPATH {below_gcc}")
    offer(below_gcc, "cuda/11.0", software / "cuda-11.0.3", f"prepend-path MODULEPATH {below_cuda}")
    offer(below_cuda, "cudnn/8.0.5", software / "cudnn-8.0.5")
    # Only Lmod can tell what a compiler hides.
    start = "" if module_system.is_lmod else f"{module_system.function}module load gcc; "
    site.run("sh", "-c", f"{start}{site.command[0]} create {ENTRY} --cuda modules")
    assert site.json("info")["modules"] == ["gcc/9", "cuda/11.0", "cudnn/8.0.5"]
    assert "cudnn-8.0.5" in site.envkit("run", ENTRY, "--", "python", "-c", WHICH).stdout


@with_lmod_in_ci
def test_when_none_fit_it_lists_what_is_there_and_what_is_needed(apocrita):
    (apocrita.tree / "cuda/11.0.3").unlink()
    error = chosen(apocrita, status=1)
    assert "Needed: CUDA 11.0, and cuDNN 8.0 or a later 8.x" in error["detail"]
    assert "Here: cuda/11.2.2, cudnn/8.0.5-cuda11.0, cudnn/8.1.1-cuda11.2" in error["detail"]
    assert "cuda/11.2.2 has no libcusolver.so.10" in error["detail"]


@with_lmod_in_ci
def test_a_named_module_is_never_replaced(apocrita):
    error = chosen(apocrita, "--module", "cudnn/8.1.1-cuda11.2", status=1)
    assert "has no libcusolver.so.10" in error["detail"]
    assert (
        "Did you mean cuda/11.0.3" in chosen(apocrita, "--module", "cuda/11.0.4", status=1)["hint"]
    )
    assert "not a module's name" in chosen(apocrita, "--module", "a;b", status=2)["error"]


@pytest.mark.parametrize("shell", ["bash", "tcsh", "fish", *in_full_run("dash", "zsh")])
def test_activation_swaps_modules_and_deactivate_swaps_back(apocrita, module_system, shell):
    need(shell)
    apocrita.scratch = apocrita.scratch / "with space"
    apocrita.envkit("create", ENTRY, "--cuda", "modules", "--prefix", apocrita.scratch)
    suffix = {"tcsh": ".csh", "fish": ".fish"}.get(shell, "")
    script = apocrita.folder / "steps"
    script.write_text(
        f"{'source' if suffix else '.'} '{apocrita.environment(ENTRY)}/activate{suffix}'\n" * 2
        + "printenv LOADEDMODULES\ndeactivate\nprintenv LOADEDMODULES\nprintenv LD_LIBRARY_PATH\n"
    )
    start = f"{module_system.function}module load cuda/11.2.2; exec {shell} {script}"
    during, after, path = apocrita.run("sh", "-c", start).stdout.splitlines()
    assert (during, after) == ("cuda/11.0.3:cudnn/8.0.5-cuda11.0", "cuda/11.2.2")
    assert path.endswith("cuda-11.2.2/lib64")
    assert ":" not in path


def test_all_that_activation_displaced_comes_back(site, software, module_system):
    # Lmod swaps a family's members. Environment Modules unloads a rival's dependents.
    if module_system.is_lmod:
        for name in ("intel/19", "gcc/9"):
            below = site.folder / name.replace("/", "-")
            write_module(site.tree, name, "family compiler", f"prepend-path MODULEPATH {below}")
        write_module(site.folder / "intel-19", "mkl/19")
        earlier = ["intel/19", "mkl/19"]
    else:
        for name in ("gcc/8", "gcc/9"):
            write_module(site.tree, name, "conflict gcc")
        write_module(site.tree, "git/2", "prereq gcc/8")
        earlier = ["gcc/8", "git/2"]
    write_module(site.tree, "vim/9")
    site.envkit("create", "tiny-1.0-cpu", "--module", "gcc/9")
    steps = [
        f"{module_system.function}module load {' '.join(earlier)} vim/9",
        f". {site.environment('tiny-1.0-cpu')}/activate",
        "module unload vim; echo $LOADEDMODULES; deactivate; echo $LOADEDMODULES",
    ]
    assert site.run("bash", "-ec", "\n".join(steps)).stdout.split() == ["gcc/9", ":".join(earlier)]


def test_a_sticky_base_is_recorded_with_what_it_leads_to(site):
    lmod = find_module_system("LMOD_CMD")
    for year in ("2020", "2023"):
        lines = (f"prepend-path MODULEPATH {site.folder / year}", f"module load gcc/{year}")
        write_module(site.tree, f"StdEnv/{year}", "add-property lmod sticky", *lines)
        write_module(site.folder / year, f"gcc/{year}")
    write_module(site.folder / "2020", "hdf5/1")
    write_module(site.tree, "slurm/22", "add-property lmod sticky")
    load, envkit = f"{lmod.function}module load slurm StdEnv", site.command[0]
    variables = {"MODULES_CMD": None, **lmod.variables(site.tree)}
    site.run("bash", "-ec", f"{load}/2020; {envkit} create tiny-1.0-cpu --module hdf5", **variables)
    assert site.json("info")["modules"] == ["StdEnv/2020", "gcc/2020", "hdf5/1"]
    later = f"{load}/2023; {envkit} run tiny-1.0-cpu -- printenv LOADEDMODULES"
    loaded = site.run("bash", "-ec", later, **variables).stdout.strip().split(":")
    assert sorted(loaded) == ["StdEnv/2020", "gcc/2020", "hdf5/1", "slurm/22"]


@with_lmod_in_ci
def test_a_python_module_of_spacks_is_recognised(site, software, module_system):
    paths = {"PATH": "./bin", "LD_LIBRARY_PATH": "lib"}
    lines = (
        f"prepend-path --delim : {name} {software}/python/{end}" for name, end in paths.items()
    )
    write_module(site.tree, "python/site", *lines)
    create = f"{site.command[0]} create tiny-1.0-cpu --kind venv"
    site.run("bash", "-ec", f"{module_system.function}module load python; {create}")
    assert site.json("info")["modules"] == ["python/site"]


def test_sticky_modules_and_those_of_the_same_category_stay(site, software, module_system):
    write_module(site.tree, "slurm/22", "add-property lmod sticky" * module_system.is_lmod)
    write_module(site.tree, ".modulerc", "module-tag sticky slurm/22" * (not module_system.is_lmod))
    write_module(site.tree, "libs/hdf5-1.10")
    for name in ("cuda-11.0.3", "cudnn-8.0.5"):
        write_module(
            site.tree, f"libs/{name}", f"prepend-path LD_LIBRARY_PATH {software}/{name}/lib64"
        )
    (site.home / "purging.toml").write_text('version = 1\nextends = "local"\nmodules.purge = true')
    envkit, made = site.command[0], "tiny-1.0-cpu" if module_system.is_lmod else ENTRY
    steps = [
        f"{module_system.function}module load slurm/22 libs/hdf5-1.10",
        # To Lmod, `libs` is one package.
        f"{envkit} create {ENTRY} --cuda modules >&2" if not module_system.is_lmod else "true",
        f"{envkit} create tiny-1.0-cpu --module python >&2",
        f"{envkit} run {made} -- printenv LOADEDMODULES",
        f"{envkit} job tiny-1.0-cpu --site purging.toml -- echo ran >job.sh",
        ". ./job.sh",
    ]
    loaded, ran = site.run("bash", "-ec", "\n".join(steps)).stdout.split()
    assert (loaded.split(":")[:2], ran) == (["slurm/22", "libs/hdf5-1.10"], "ran")


@pytest.mark.parametrize("shell", ["bash", *in_full_run("tcsh", "fish")])
def test_a_module_that_is_gone_fails_the_activation(apocrita, shell):
    apocrita.envkit("create", ENTRY, "--cuda", "modules")
    (apocrita.tree / "cudnn/8.0.5-cuda11.0").unlink()
    script = f"activate{ {'tcsh': '.csh', 'fish': '.fish'}.get(shell, '') }"
    done = apocrita.run(
        need(shell), "-c", f"source {apocrita.environment(ENTRY)}/{script}", status=1
    )
    assert "modules that did not load" in done.stderr
    finding = apocrita.findings("--quick", status=1)["environment"]
    assert "cudnn/8.0.5-cuda11.0" in finding["evidence"]
    assert finding["fix"].endswith("--cuda modules")


def test_a_job_with_no_module_command_loads_them(apocrita, module_system, gridengine):
    apocrita.envkit("create", ENTRY, "--cuda", "modules", "--module", "python")
    job = gridengine.login(apocrita).json("job", ENTRY, "--submit", "--", "python", "-c", WHICH)
    [log] = finished(gridengine, job)
    assert "cudnn-8.0.5/lib64" in log
    assert "python/lib/libsite.so.1" in log


@pytest.mark.parametrize("kind", ["venv", "target"])
@with_lmod_in_ci
def test_the_python_of_a_loaded_module_is_recorded(site, software, module_system, kind):
    create = f"{site.command[0]} create tiny-1.0-cpu --kind {kind}"
    site.run("sh", "-c", f"{module_system.function}module load python; {create}")
    info = site.json("info")
    assert info["modules"] == ["python/site"]
    assert info["interpreter"].startswith(f"{software}/python/bin")
    bare = replace(site, variables={"SCRATCH": site.scratch})
    bare.run("sh", "-ec", f". {info['activate']}; python -c 'import tiny'")
    bare.run(f"{info['path']}/bin/python", "-V", status=127)


@pytest.fixture
def argo(site, software):
    lines = ["module load python/site", f"prepend-path PYTHONPATH {software}/tiny"]
    write_module(site.tree, "tiny/cpu/1.0.0-py3", *lines)
    # Its libraries are a part of the site's build.
    lab = site.folder / "matrix.toml"
    lab.write_text(site.variables["ENVKIT_MATRIX"].read_text().split("[release.gpu]")[0])
    site.variables["ENVKIT_MATRIX"] = lab
    return site


@with_lmod_in_ci
def test_a_target_on_a_module_gets_only_what_the_module_lacks(argo, software):
    argo.envkit("create", "--kind", "target", "--module", "tiny/cpu/1.0.0-py3", "--with", "addon")
    info = argo.json("info", "tiny-1.0-cpu")
    # addon 2.0 needs a newer helper than the module's.
    assert info["locked"]["pypi"] == {"addon": "1.0"}
    (argo.environment("tiny-1.0-cpu") / "helper.py").write_text("raise ImportError('shadowed')")
    code = "import addon, helper, os, tiny; print(helper.__file__, os.SITES_OWN)"
    done = argo.envkit("run", "tiny-1.0-cpu", "--", "python", "-c", code)
    assert done.stdout == f"{software}/tiny/helper.py 1\n"
    assert argo.findings("--quick")["environment"]["status"] == "pass"


@with_lmod_in_ci
def test_what_would_need_to_shadow_the_module_is_refused(argo):
    options = ("create", "--kind", "target", "--module", "tiny/cpu")
    error = argo.json(*options, "--with", "addon>=2", status=1)
    assert "helper" in error["detail"]
    assert "the module's" in error["hint"]
    lab = argo.variables["ENVKIT_MATRIX"]
    release = lab.read_text().partition("[[release]]")[2].replace("1.0.0", "2.0.0")
    lab.write_text(f"{lab.read_text()}[[release]]{release}")
    assert "does not shadow" in argo.json(*options, "tiny-2.0-cpu", status=2)["error"]
    assert argo.json("list") == []


@with_lmod_in_ci
def test_a_modules_gpu_build_gets_the_cuda_modules_that_fit(apocrita, software):
    lines = ["module load python/site", f"prepend-path PYTHONPATH {software}/tiny"]
    write_module(apocrita.tree, "tiny/gpu", *lines)
    # Only the build that wants CUDA's own sonames.
    head, _, wanting = tiny.MATRIX.split("[[release]]")
    lab = apocrita.variables["ENVKIT_MATRIX"] = apocrita.folder / "matrix.toml"
    lab.write_text(f"{head}[[release]]{wanting}".replace('stack = "named"', 'stack = "tiny"'))
    plan = apocrita.json("create", "--kind", "target", "--module", "tiny/gpu", "--dry-run")
    assert plan["modules"][-2:] == ["cuda/11.0.3", "cudnn/8.0.5-cuda11.0"]


def test_without_a_module_system(account):
    error = account.json("create", "tf-2.4-gpu", "--cuda", "modules", status=1, PATH="/nowhere")
    assert "no module system here" in error["error"]
