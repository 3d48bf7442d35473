"""A real TensorFlow job on real Slurm outlives the changes to its environment."""

import pytest
from schedulers import finished
from support import wait_until

# In CI, tests/cluster does the same with the tiny framework.
pytestmark = [pytest.mark.real, pytest.mark.full]

# sqlite3 and the CUDA library are the build's too, as its Python is conda's.
LAZY = """\
import os, subprocess, sys, time
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The node's simulated GPU computes nothing.
import tensorflow as tf
print("started", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.2)
import ctypes, sqlite3, tqdm
ctypes.CDLL("libcudnn.so.8")
child = subprocess.check_output(["python", "-c", "import tqdm; print(tqdm.__version__)"])
print(tqdm.__version__, child.decode().strip(), int(tf.reduce_sum([1, 2])))
"""


def test_a_lazy_import_gets_the_version_that_the_job_started_with(slurm, researcher):
    create = ("create", "tf-2.4-gpu", "--name", "lazy", "--prefix", researcher.scratch)
    researcher.envkit(*create, "--with", "tqdm==4.60.0")
    old, login = researcher.environment("lazy").resolve(), slurm.login(researcher)
    gate = researcher.scratch / "gate"
    job = login.json("job", "lazy", "--submit", "--", "python", "-c", LAZY, gate)
    log = researcher.home / job["log"]
    wait_until(lambda: log.exists() and "started" in log.read_text(), 300)

    researcher.envkit("add", "lazy", "tqdm==4.64.1")
    researcher.envkit(*create, "--force")
    # The other tests need the cache, which `clean` deletes.
    cache = researcher.scratch / "envkit/cache"
    researcher.run("cp", "-al", cache, cache.with_name("spare"))
    try:
        [told] = login.json("clean", "--prefix", researcher.scratch)
    finally:
        researcher.run("rm", "-r", cache)
        cache.with_name("spare").rename(cache)
    assert str(old) in [each["build"] for each in told["kept"]]

    gate.touch()
    assert finished(slurm, job)[0].splitlines()[-1] == "4.60.0 4.60.0 3"
    login.envkit("remove", "lazy", "--yes")
    assert list(old.parent.glob("lazy.*")) == []
