"""A lab on real Slurm: two accounts with nothing installed run its script."""

import json
import os
import shutil

import pytest
from module_systems import find_module_system, write_module
from schedulers import finished
from support import dates_under, files_under, need_root

pytestmark = pytest.mark.real
LAB = """\
version = 1
name = "Vision lab"
prefix = "$SCRATCH"
welcome = "Ask in the group's chat."
[site]
name = "slurm"
partition = "gpu"
account = "vision"
[envs.small]
entry = "tf-1.8-cpu"
packages = ["tqdm"]
kernel = false
[envs.vision]
entry = "tf-2.4-gpu"
packages = ["nbclient"]
shared = "{group}"
"""
RUN_NOTEBOOK = (
    "import nbclient, nbformat.v4 as v4, sys\n"
    "notebook = v4.new_notebook(cells=[v4.new_code_cell(sys.argv[1])])\n"
    "nbclient.NotebookClient(notebook, kernel_name='envkit-vision', timeout=300).execute()\n"
    "print(*[o.text for o in notebook.cells[0].outputs if o.name == 'stdout'])"
)


@pytest.fixture
def script(researcher, public):
    """The researcher maintains the lab's file, and shares an environment from their prefix."""
    need_root()
    lab = researcher.home / "envkit.toml"
    lab.write_text(LAB.format(group=researcher.scratch))
    researcher.envkit("lab", "lock")
    researcher.envkit("lab", "build")
    wheel = next(public.glob("dist/*.whl"))
    (public / "join.sh").write_text(researcher.envkit("lab", "script", "--from", wheel).stdout)
    yield public / "join.sh"
    researcher.envkit("remove", "vision", "--yes")


def without_python(account, public):
    """As on a cluster whose only usable Python is a module."""
    programs, tree = public / "no-python", public / "python-modules"
    programs.mkdir()
    for program in (each for each in os.scandir("/usr/bin") if "python" not in each.name):
        (programs / program.name).symlink_to(program.path)
    write_module(tree, "python/3.11", "prepend-path PATH /usr/bin")
    write_module(tree, "python/3.12-broken", "prepend-path PATH /nowhere")
    account.variables["PATH"] = programs
    assert "needs Python 3.11" in account.run("sh", public / "join.sh", status=1).stderr
    account.variables |= find_module_system("LMOD_CMD").variables(tree)


def test_two_new_members(script, newcomer, researcher, slurm, public):
    first, second = newcomer("first", "daemon"), newcomer("second", "sys")
    for member in (first, second):
        member.variables |= {"SHELL": "/bin/bash", "WORK": member.scratch, "ENVKIT_SITE": None}
        (member.home / ".bashrc").write_bytes(b"alias l=ls\r\n# mine")
    without_python(second, public)
    first.run("sh", script, "--yes", "--no-doctor")
    # The second cannot read the lab's repository.
    (researcher.home / "envkit.toml").chmod(0o600)
    assert "Ask in the group's chat." in second.run("sh", script, "--yes", "--no-doctor").stdout
    for member in (first, second):
        member.command = [member.home / ".local/state/envkit/bin/envkit"]
    for name in ("small", "vision"):
        assert first.json("info", name)["locked"] == second.json("info", name)["locked"]

    # The test cluster's nodes have no network, so the script reaches Slurm only now.
    on_cluster = slurm.login(second)
    done = json.loads(on_cluster.run("sh", script, "--yes", "--json", status=1).stdout)
    small, vision = ({f["id"]: f["status"] for f in e["findings"]} for e in done["environments"])
    assert (small["training.cpu"], vision["job.gpu"], vision["gpu.0"]) == ("pass", "pass", "pass")
    # The driver is simulated, and nothing may call that a training.
    assert [name for name, status in vision.items() if status == "fail"] == ["training.gpu.0"]

    start = second.scratch / "envkit-start"
    job = on_cluster.run(
        "sbatch", "--parsable", "--partition=cpu", start / "small.sh"
    ).stdout.strip()
    assert slurm.field(job, "Account") == "vision"
    assert "Trained on the CPU" in finished(slurm, {"id": job, "log": f"{start}/*{job}*"})[0]
    cell = f"import ctypes; ctypes.CDLL('libcudnn.so.8')\n%run {start}/train.py"
    outside = (researcher.environment("vision") / "bin/python", "-c", RUN_NOTEBOOK, cell)
    assert "TensorFlow 2.4.4 sees no GPU" in second.run(*outside).stdout

    assert len(files_under(second.environment("vision").resolve())) < 60
    shared = researcher.environment("vision").resolve()
    assert second.run("find", shared, "-writable").stdout == ""
    second.envkit("run", "vision", "--", "pip", "install", "iniconfig==1.1.1")
    assert second.json("info", "vision")["unlocked"] == {"iniconfig": "1.1.1"}

    dates = dates_under(second.folder)
    assert "nothing to do" in on_cluster.run("sh", script, "--no-doctor").stdout
    assert dates_under(second.folder) == dates
    first.run("sh", script, "--undo", "--yes")
    assert files_under(first.home) == [".bashrc"]
    assert (first.home / ".bashrc").read_bytes() == b"alias l=ls\r\n# mine"
    for member in (first, second):
        shutil.rmtree(member.folder)
