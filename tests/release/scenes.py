"""The runs whose exit statuses and JSON the contract holds. Each scene has a new account.

The contract names a run by its command line, so paths are relative to the account's home.
"""

import os
import shutil
import struct
import subprocess
import sys
import zipfile

import tiny
from labs import MINIMAL
from simulated_driver import build_simulated_driver
from support import CHECKOUT

from release.contract import Recorder

CREATE = "create tiny-1.0-gpu --kind venv --name mine"
# A Slurm with one node, which has run a job by the time that sbatch returns.
SLURM = {
    "sinfo": "echo 'gpu*|up|5-00:00:00|gpu:v100:2|v100'",
    "sbatch": """\
case $(cat "$2") in *partition=nowhere*) echo 'invalid partition specified' >&2; exit 1 ;; esac
[ "$1" = --test-only ] && exit
LD_LIBRARY_PATH=$DRIVER CUDA_VISIBLE_DEVICES=0 SLURM_JOB_ID=42 bash "$2" >job.log 2>&1
echo 42""",
    "squeue": """\
case $* in
*--jobs=42*) echo 'COMPLETED|42|node1|None' ;;
*--jobs=43*) echo "RUNNING|$RUNNING_JOB|node1|None" ;;
esac""",
    "srun": """\
[ "$1" = -V ] && exec echo slurm 22.05.8
while [ "${1#--}" != "$1" ]; do shift; done
exec "$@" """,
    "sacct": "exit 1",
    "scancel": "",
    "scontrol": "echo 'ClusterName = testbed'",
}


def matrix(run):
    run("matrix --json")
    run("matrix --gpu a100 --driver 535.54.03 --glibc 2.17 --all --json")
    run("matrix --cuda 11.0 --python 3.8 --json")
    for entry in ("tf-2.4-gpu", "tf-2.4-cpu", "torch-gpu", "jax-gpu", "tiny-1.0-gpu", "absent"):
        run(f"matrix show {entry} --json")
    run("matrix check tf-2.4-gpu --gpu v100 --driver 535.54.03 --glibc 2.17 --json")
    run("matrix check tf-1.15-gpu --gpu h100 --json")
    run("matrix check tf-2.4-gpu --site sherlock --json")
    write_tensorflow_wheel(run.account.home)
    run("matrix inspect tensorflow.whl --json")
    run("matrix inspect absent.whl --json")


def write_tensorflow_wheel(folder):
    """Write the least that reads as a GPU build: a library with native and PTX code for 7.0."""
    entries = b"".join(struct.pack("<HHIQ12xI", kind, 0, 32, 0, 70) for kind in (1, 2))
    fat_binary = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    library = tiny.compile_library(folder, "core.so") + fat_binary
    header = '#define TF_CUDA_VERSION "11.0"\n#define TF_CUDNN_VERSION "8"\n'
    metadata = "Name: tensorflow\nVersion: 2.4.0\n"
    metadata += "Requires-Dist: nvidia-cudnn-cu11==8.6.0; extra == 'and-cuda'\n"
    with zipfile.ZipFile(folder / "tensorflow.whl", "w") as wheel:
        wheel.writestr("tensorflow/libtensorflow_framework.so.2", library)
        wheel.writestr("tensorflow/include/cuda_config.h", header)
        wheel.writestr("tensorflow-2.4.0.dist-info/METADATA", metadata)


def usage(run):
    for line in ("", "--help", "--version", "absent --json", "list --absent --json"):
        run(line)
    for command in ("info", "doctor", "repair", "export", "modulefile", "remove"):
        run(f"{command} absent --json")
    run("activate absent")


def explain(run):
    logs = CHECKOUT / "tests/samples/logs"
    shutil.copy(logs / "01-cudart-not-on-loader-path.log", run.account.home / "failed.log")
    shutil.copy(logs / "63-healthy-numa.log", run.account.home / "healthy.log")
    for name in ("failed", "healthy", "absent"):
        run(f"explain {name}.log --json")


def sites(run):
    run("site --json")
    run("site list --json")
    for name in ("sherlock", "jean-zay", "bu-scc", "absent"):
        run(f"site show {name} --json")
    for name in ("sherlock", "bu-scc"):
        run(f"job tf-2.4-gpu --site {name} --json -- python train.py")
    run("job tf-2.4-gpu --site slurm --mem 1G --mem-per-cpu 1G --json -- true")


def locks(run):
    run("lock tiny-gpu --output locks --json")
    run("lock tiny-cpu --dry-run --json")
    run("lock tiny-gpu --check --json")
    run("lock tiny-cpu --check --json")


def plans(run):
    (run.account.home / "requirements.txt").write_text("tensorflow==2.4.1\npkg-resources==0.0.0\n")
    run("create --file requirements.txt --dry-run --json")
    run("create tf-2.4-gpu --kind conda --cuda bundled --with pandas --dry-run --json")
    run("create tf-1.15-gpu --gpu h100 --dry-run --json")
    run("create tf-2.4-gpu --kind target --dry-run --json")
    run("create tf-2.4-gpu --cuda modules --dry-run --json")
    run("create tf-2.4-gpu --kind absent --dry-run --json")
    run("create absent --json")
    run("create tiny-1.0-gpu --kind venv --with left --with right --json")


def environment(run):
    run(f"{CREATE} --with middle<2 --with broken --json")
    run(f"{CREATE} --with middle<2 --with broken --json", "again")
    run(f"{CREATE} --force --dry-run --json")
    run("list --json")
    run("add mine addon --dry-run --json")
    run("add mine addon middle==2.0 --json")
    run("info mine --json")
    for shell in ("sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish"):
        run(f"activate mine --shell {shell}")
    # It exits 125, which envkit itself never does.
    run("run mine -- timeout --absent")
    run("export mine --json")
    run("export mine --format bundle --json")
    run("export mine --format bundle --json", "the file exists")
    for form in ("lock", "requirements", "environment", "conda", "colab", "modulefile"):
        run(f"export mine --format {form} --output {form}.out --json")
    run("modulefile mine --json")
    run("remove mine --json")
    run("clean --json")
    run("remove mine --yes --json")


def doctor(run):
    run.account.envkit(*CREATE.split())
    run("doctor mine --quick --json")
    run("doctor mine --require-gpu --json")
    run("doctor --python ../scratch/envkit/envs/mine/bin/python --quick --json")
    run("repair mine --json")
    [packages] = run.account.environment("mine").glob("lib/*/site-packages")
    (packages / "tiny/__init__.py").unlink()
    (packages / "helper.py").unlink()
    (packages / "helper.py").write_text("edited = True\n")
    run("list --json")
    run("info mine --json")
    run("doctor mine --quick --fix --dry-run --json")
    run("repair mine --dry-run --json")
    run("repair mine --json", "damaged")
    (packages / "tiny/__init__.py").unlink()
    run("doctor mine --quick --fix --yes --json")
    run("keras prefetch mnist --env mine --dry-run --json")
    run("keras prefetch mnist --env mine --json")


def keras(run):
    run("keras --json")
    for folder in (run.account.home, run.account.scratch):
        (folder / ".keras").mkdir()
        (folder / ".keras/keras.json").write_text(folder.name)
    run("keras link --json")
    run("keras unlink --json")


def cluster(run):
    account = run.account
    driver = build_simulated_driver(account.folder / "driver")
    for name, text in SLURM.items():
        (driver / name).write_text(f"#!/bin/sh\n{text}\n")
        (driver / name).chmod(0o755)
    account.envkit(*CREATE.split())
    # Other tests' jobs run on this machine too, and `watch` finds processes by this number.
    running_job = str(10_000_000 + os.getpid())
    account.variables |= {"ENVKIT_SITE": "slurm", "DRIVER": driver, "RUNNING_JOB": running_job}
    account.variables["PATH"] = f"{driver}:{account.variables['PATH']}"

    run("site detect --json")
    run("job mine --submit --json -- true")
    run("job mine --submit --dry-run --json -- true")
    run("job mine --submit --partition nowhere --json -- true")
    run("dask mine --json")
    run("doctor mine --quick --submit --json")
    run("doctor mine --quick --submit --partition nowhere --json")
    run("doctor mine --quick --detach --json")
    run("doctor mine --collect --json")
    run("doctor mine --quick --json", LD_LIBRARY_PATH=driver, CUDA_VISIBLE_DEVICES="0")
    run("site --json")

    hold = f"import ctypes; ctypes.CDLL('{driver}/libcuda.so.1'); print(flush=True); input()"
    for use in ("90", "0"):
        job = {"SLURM_JOB_ID": running_job, "CUDA_VISIBLE_DEVICES": "0", "SIMULATED_GPU_USE": use}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # Other tests' busy jobs show on the same simulated GPU, so the idle job keeps off it.
        code = hold if use == "90" else "print(flush=True); input()"
        with subprocess.Popen([sys.executable, "-c", code], env=job, **pipes) as process:
            process.stdout.readline()
            run("watch 43 --count 1 --json", f"{use}% busy")
            process.communicate(b"\n")
    run("watch 42 --json")
    run("watch 44 --json")


def sharing(run):
    maintainer = run.account
    run("create tiny-1.0-gpu --kind venv --name vision --shared --json")
    run("info vision --json", "shared")
    member = {"HOME": maintainer.folder / "member", "SCRATCH": maintainer.folder / "member-scratch"}
    for folder in member.values():
        folder.mkdir()
    run("adopt ../scratch/envkit/envs/vision --json", **member)
    run("info vision --json", "a layer", **member)
    run("adopt absent --json", **member)


def lab(run):
    file = run.account.home / "envkit.toml"
    run("lab check --json", "no file")
    run("lab init --json")
    run("lab init --json", "the file exists")
    file.write_text(f'datasets = ["mnsit"]\n{MINIMAL}')
    run("lab check --json")
    file.write_text(MINIMAL)
    run("lab lock --json")
    run("lab script --from https://lab.test/envkit.git --output join.sh --json")
    run("onboard --dry-run --json")
    run("onboard --json")
    run("onboard --yes --no-doctor --json")
    run("onboard --yes --json", "the tiny framework does not train")
    (run.account.scratch / "envkit-start/train.py").write_text("mine")
    run("onboard --undo --yes --json")
    file.write_text(MINIMAL.replace("middle", "addon") + 'shared = "$SCRATCH/group"\n')
    run("lab check --json", "the lock is outdated")
    file.with_name("envkit.lock.toml").unlink()
    run("lab build --json")


SCENES = {
    scene.__name__: scene
    for scene in (
        *(usage, matrix, explain, sites, locks, plans),
        *(environment, doctor, keras, cluster, sharing, lab),
    )
}


def lock_entry(site):
    """Lock the entry that the scenes create. The CPU entry stays unlocked, for `lock --check`."""
    site.account("maintainer").envkit("lock", "tiny-gpu")


def record(site, name):
    run = Recorder(site.account(name))
    SCENES[name](run)
    return run.runs
