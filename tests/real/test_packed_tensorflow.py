"""An unprivileged user's packed TensorFlow, by each way in. The training is on the CPU."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from datasets import dataset_proxy
from images import WAYS, allowing_fuse
from schedulers import finished
from support import faults

from envkit.doctor.smoke import STEPS

pytestmark = [pytest.mark.real, pytest.mark.full, pytest.mark.xdist_group("packed")]
ENTRY = "tf-2.4-gpu"
REHEARSAL = """
import json, pathlib, sys
sys.path.append(sys.argv[1])
from envkit.compat.gpus import parse_gpu
from envkit.envs.catalog import find
from maintenance.rehearsal import rehearse
print(json.dumps(rehearse(find(sys.argv[2]), [parse_gpu("v100")], pathlib.Path.home())))
"""


@pytest.fixture(scope="module")
def packer(newcomer, public):
    account = newcomer("real-packer")
    account.variables |= {"USER": "nobody", "ENVKIT_TMPDIR": account.home}
    node = account.after_mounting(allowing_fuse(account.folder))
    node.envkit("create", ENTRY, "--prefix", account.scratch, "--packed")
    assert len({each.lstat().st_ino for each in account.scratch.rglob("*")}) < 100
    with dataset_proxy(public) as (variables, _):
        node.envkit("keras", "prefetch", "fashion_mnist", **variables)
    return account


@pytest.mark.parametrize("way", WAYS)
def test_it_passes_the_doctor_is_rehearsed_and_trains_in_a_job(
    packer, way, slurm, source, apptainer, from_wheel
):
    variables = {"ENVKIT_ENTER": way, "PATH": f"{apptainer}:/usr/bin:/bin"}
    node = packer.after_mounting(allowing_fuse(packer.folder))
    findings = node.findings(**variables)
    assert faults(findings) == {}
    assert way in findings["image"]["summary"].lower()
    assert any(name.startswith("training") for name in findings)

    train = ("--", "python", "-B", source / "tests/probes/train.py", "32")
    [log] = finished(slurm, slurm.login(packer).json("job", ENTRY, "--submit", *train, **variables))
    result = json.loads(log.splitlines()[-1])
    assert (result["learned"], result["network"]) == (True, False)
    assert ("/envkit-unpacked-" in result["cudart"]) == (way == "unpack")

    python = replace(packer, command=[Path(from_wheel[0]).with_name("python")])
    python = python.after_mounting(allowing_fuse(packer.folder))
    rehearsed = python.run(*python.command, "-c", REHEARSAL, source, ENTRY, CC=None, **variables)
    assert json.loads(rehearsed.stdout) == list(STEPS)
