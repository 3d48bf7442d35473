"""What envkit does about a login node's caps, and about a purge of its own files."""

import os
import resource
import subprocess
import sys
import threading
from unittest import mock

import pytest

from envkit.errors import EnvkitError
from envkit.registries.workspace import concurrent_downloads, known_advice
from envkit.system.own_python import purge_guard
from envkit.system.process import Outcome, run, run_in_parallel, worker_count


@pytest.fixture
def limits(monkeypatch):
    limits = {}
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(128)))
    monkeypatch.setattr(
        resource, "getrlimit", lambda kind: (limits.get(kind, resource.RLIM_INFINITY),) * 2
    )
    return limits


@pytest.mark.parametrize(
    ("cap", "workers", "downloads"),
    [(resource.RLIM_INFINITY, 8, 50), (4096, 8, 50), (100, 3, 6), (20, 1, 2)],
)
def test_work_is_sized_by_the_cap_on_threads(limits, cap, workers, downloads):
    limits[resource.RLIMIT_NPROC] = cap
    assert (worker_count(), concurrent_downloads()) == (workers, downloads)


@pytest.mark.parametrize(
    "outcome", [Outcome(-6, "memory allocation of 131075 bytes failed"), Outcome(-9, "")]
)
def test_an_installer_that_hits_a_cap_gets_it_named(limits, outcome):
    assert "may cap your memory" in known_advice(outcome)
    limits |= {resource.RLIMIT_AS: 2 * 10**9, resource.RLIMIT_NPROC: 100}
    assert "2.0 GB of address space (ulimit -v) and 100 processes" in known_advice(outcome)


@pytest.mark.parametrize("start", [lambda: run(["true"]), lambda: run_in_parallel([int])])
def test_a_thread_that_is_refused_is_no_traceback(limits, start):
    limits[resource.RLIMIT_NPROC] = 6
    refusal = RuntimeError("can't start new thread")
    refusing = mock.patch.object(threading.Thread, "start", side_effect=refusal)
    with refusing, pytest.raises(EnvkitError) as raised:
        start()
    assert "6 processes" in raised.value.hint


@pytest.mark.parametrize(
    ("kind", "told"), [("lab-script", "script again: sh '/gone/$(touch"), ("launcher", "a clone")]
)
def test_a_purged_envkit_says_what_to_run(tmp_path, monkeypatch, kind, told):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert purge_guard() == ""
    (tmp_path / kind).write_text("/gone/$(touch pwned)")
    command = ["sh", "-c", f"{purge_guard()}echo started"]
    purged = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (purged.returncode, purged.stdout, told in purged.stderr) == (127, "", True)
    assert not (tmp_path / "pwned").exists()
    (tmp_path / "intact").write_text("true\n")
    assert subprocess.check_output(command, text=True) == "started\n"
