"""Running programs: side by side, tied to envkit's life, and without flock."""

import errno
import fcntl
import os
import select
import subprocess
import sys
from unittest import mock

import pytest

from envkit.errors import EnvkitError
from envkit.system import flock
from envkit.system.process import run

CTRL_C_IN_A_WORKER = """
import signal, sys, threading, time
from envkit.system.process import run, run_in_parallel

def task():
    time.sleep(0.5)
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)
    run(["sleep", "infinity"])

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    run_in_parallel([task])
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_is_noticed_whichever_thread_the_kernel_gives_it_to():
    assert subprocess.run([sys.executable, "-c", CTRL_C_IN_A_WORKER], timeout=60).returncode == 130


RUN_A_SHELL = """
import sys
from envkit.system.process import run

run(["sh", "-c", 'exec >"$0"; sleep 60 & sleep 0.2; echo started; wait', sys.argv[1]])
"""


def test_a_program_and_its_children_end_when_envkit_is_killed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    envkit = subprocess.Popen([sys.executable, "-c", RUN_A_SHELL, tmp_path / "pipe"])
    with open(tmp_path / "pipe", "rb", buffering=0) as pipe:
        assert pipe.readline() == b"started\n"
        envkit.kill()
        envkit.wait()
        # The pipe ends once neither the shell nor its `sleep` has it open.
        assert select.select([pipe], [], [], 20)[0]
        assert pipe.read() == b""


@pytest.mark.parametrize("skip_flock", [False, True])
def test_a_program_that_cannot_start_raises_the_systems_error(tmp_path, skip_flock):
    with pytest.raises(FileNotFoundError, match="program"):
        run([tmp_path / "program"], skip_flock=skip_flock)
    (tmp_path / "program").touch(0o644)
    with pytest.raises(PermissionError, match="program"):
        run([tmp_path / "program"], skip_flock=skip_flock)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_each_refusal_of_flock_is_recognized(tmp_path, number):
    assert not flock.lacks_flock(tmp_path)
    with mock.patch.object(fcntl, "flock", side_effect=OSError(number, "refused")):
        assert flock.lacks_flock(tmp_path)


def test_another_failure_of_flock_is_raised(tmp_path):
    failing = mock.patch.object(fcntl, "flock", side_effect=OSError(errno.EIO, "bad disk"))
    with failing, pytest.raises(OSError, match="bad disk"):
        flock.lacks_flock(tmp_path)


@pytest.fixture
def take_held_lock(tmp_path):
    """A command that fails unless its `flock` is skipped."""
    code = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with open(tmp_path / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield [sys.executable, "-IS", "-c", code, tmp_path / "lock"]


def test_flock_is_skipped_for_that_program_only(take_held_lock):
    assert run(take_held_lock, skip_flock=True).status == 0
    assert "BlockingIOError" in run(take_held_lock).output


def test_the_filter_leaves_another_architectures_calls_alone(take_held_lock, monkeypatch):
    machine = os.uname().machine
    architecture, number = flock._ARCHITECTURES[machine]
    monkeypatch.setitem(flock._ARCHITECTURES, machine, (architecture + 1, number))
    assert "BlockingIOError" in run(take_held_lock, skip_flock=True).output


@pytest.mark.parametrize(
    ("name", "value", "detail"),
    [("_ARCHITECTURES", {}, "no seccomp filter for"), ("_SECCOMP_MODE_FILTER", 99, "refused")],
)
def test_nothing_runs_if_the_filter_cannot_be_installed(tmp_path, monkeypatch, name, value, detail):
    monkeypatch.setattr(flock, name, value)
    with pytest.raises(EnvkitError, match="no flock") as raised:
        run(["touch", tmp_path / "ran"], skip_flock=True)
    assert detail in raised.value.detail
    assert not (tmp_path / "ran").exists()
