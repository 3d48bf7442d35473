"""What an environment puts on LD_LIBRARY_PATH."""

import json
import sys

import pytest
from support import faults

from envkit.compat.matrix import load_matrix
from envkit.envs.cuda_home import cuda_home, gather_cuda, outdated_files
from envkit.envs.forwarder import forwarder_to

NAME = "tiny-1.0-gpu"


def gathered(root, conda, wheels):
    records = []
    for name, files in conda.items():
        records.append(root / f"conda-meta/{name}-1-0.json")
        records[-1].parent.mkdir(exist_ok=True)
        records[-1].write_text(json.dumps({"name": name, "files": [f"lib/{f}" for f in files]}))
    folder = root / "site/nvidia/any/lib"
    folder.mkdir(parents=True)
    for file in wheels:
        (folder / file).touch()
    [entry] = load_matrix().candidates("tf-2.4-gpu")
    gather_cuda(entry, root, root / "site", records, {})
    return sorted(file.name for file in (cuda_home(root) / "lib64").iterdir())


def test_only_cuda_is_taken_from_conda(tmp_path):
    conda = {
        "cudatoolkit": ["libnppc.so.11"],
        "libcublas": ["libcublas.so.11"],
        "cuda-nvrtc": ["libnvrtc.so.11.0"],
        "libstdcxx": ["libstdc++.so.6"],
        "libcurl": ["libcurl.so.4"],
    }
    assert gathered(tmp_path, conda, []) == ["libcublas.so.11", "libnppc.so.11", "libnvrtc.so.11.0"]


@pytest.mark.parametrize(
    ("cudnn", "added"), [("libcudnn.so.8", ["libcuda.so", "libnvrtc.so"]), ("libcudnn.so.9", [])]
)
def test_old_cudnn_gets_the_unversioned_names_that_it_opens(tmp_path, cudnn, added):
    wheels = [cudnn, "libnvrtc.so.11.2"]
    assert gathered(tmp_path, {}, wheels) == sorted(wheels + added)
    assert outdated_files(tmp_path) == []


def test_the_forwarder_reaches_whichever_library_the_node_has(account, simulated_driver):
    forwarder = account.folder / "libcuda.so"
    code = f"import ctypes; print(ctypes.CDLL('{forwarder}').cuInit(0))"
    node = {"LD_LIBRARY_PATH": simulated_driver, "SIMULATED_GPU_INIT_ERROR": 803}
    forwarder.write_bytes(forwarder_to("libcuda.so.1"))
    assert account.run(sys.executable, "-c", code, **node).stdout == "803\n"
    forwarder.write_bytes(forwarder_to("libabsent.so.1"))
    assert "libabsent.so.1: cannot open" in account.run(sys.executable, "-c", code, status=1).stderr


def test_an_earlier_builds_libstdcxx_is_found_and_repaired(made):
    link = cuda_home(made.environment(NAME)) / "lib64/libstdc++.so.6"
    link.symlink_to("../../conda/lib/libstdc++.so.6")
    findings = made.findings("--quick")
    assert faults(findings) == {"files": "warn"}
    made.run("sh", "-c", findings["files"]["fix"])
    assert not link.is_symlink()
    assert faults(made.findings("--quick")) == {}
