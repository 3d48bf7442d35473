"""Real Keras, for two unprivileged users whose homes are read-only."""

import shutil
from dataclasses import replace

import pytest
from support import need, need_root

pytestmark = pytest.mark.real
FETCH = """
import os, tensorflow as tf
print(os.path.realpath(tf.keras.utils.get_file("data.txt", "file:///etc/passwd")))
"""
JOB = """
mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME" || exit
exec setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups bash -euc "$2"
"""


def fetch_in_a_job(account, setup):
    as_root = replace(account, user=None)
    script = f"{setup}; python -c '{FETCH}'"
    return as_root.run(need("unshare"), "-m", "sh", "-c", JOB, "sh", account.user, script).stdout


@pytest.mark.parametrize(
    "entry", ["tf-2.4-gpu", pytest.param("tf-2.22-cpu", marks=pytest.mark.full)]
)
def test_neither_user_falls_back_to_tmp(researcher, newcomer, entry):
    need_root()
    owner, guest = researcher, newcomer(f"{entry}-guest", "daemon")
    owner.envkit("create", entry)
    owner.scratch.chmod(0o1777)
    try:
        guest.envkit("keras", "link", "--prefix", owner.scratch)
        refused = guest.envkit("create", entry, "--prefix", owner.scratch, status=1)
        assert "another user" in refused.stderr
        folders = [(each.home / ".keras").resolve() for each in (owner, guest)]
        assert folders[0] != folders[1]
        for account, folder in zip((owner, guest), folders, strict=True):
            shutil.rmtree(folder)
            fetched = fetch_in_a_job(account, f"source {owner.environment(entry)}/activate")
            assert fetched.splitlines()[-1] == f"{folder}/datasets/data.txt"
            shutil.rmtree(folder / "datasets")
    finally:
        owner.scratch.chmod(0o755)
        if entry != "tf-2.4-gpu":
            owner.envkit("remove", entry, "--yes")
