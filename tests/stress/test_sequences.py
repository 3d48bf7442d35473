"""Random sequences of commands, purges, kills, full disks, user's files and running jobs.

Three things must hold after every step: no file of the user's is lost, a running job sees one
unchanging build, and an environment that is listed as ready imports.
"""

import collections
import contextlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from fork_server import run_forked
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from running_job import RunningJob
from support import UV, Account, is_worked_in, need_root, wait_until

ENTRY = "tiny-1.0-gpu"
ROOMY = "size=20g,nr_inodes=1m"
# Kills envkit before its Nth change to a file, counted from the start or from the switch.
KILLER = """\
import os, signal, sys
left, start = int(sys.argv.pop(1)), sys.argv.pop(1)
def hook(event, arguments):
    global left, start
    if event in ("os.rename", "os.symlink", "os.link", "os.remove", "os.mkdir", "os.rmdir"):
        start = "" if start in str(arguments) else start
        left -= not start
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
from envkit.__main__ import main
main()
"""
# What a job would get if it imported each module now, itself and in a child.
VIEW = """\
import ctypes, importlib.util, os, sys
ctypes.CDLL("libtinyblas.so.1")
print(os.path.realpath(sys.prefix), os.path.realpath(sys.executable))
for name in "tiny", "helper", "middle", "addon", "left":
    spec = importlib.util.find_spec(name)
    print(spec and spec.origin and (os.path.realpath(spec.origin), open(spec.origin).read()))
"""
OWN_VIEW = "[(os.path.realpath(p), os.path.exists(p + '/middle.py')) for p in sys.path]"

TROUBLES = st.one_of(
    st.none(),
    st.none(),
    st.tuples(st.just("kill"), st.integers(0, 120), st.just("/builds/")),
    st.tuples(st.just("kill"), st.integers(0, 25), st.just(".pending")),
    st.tuples(st.just("full"), st.integers(0, 130), st.just("")),
)
CHANGES = [
    ("add", "e", "middle<2"),
    ("add", "e", "middle>=2", "addon"),
    ("add", "e", "left"),
    ("add", "e", "--remove", "middle"),
    ("add", "e", "--upgrade", "middle"),
    ("add", "e", "--installed"),
]
PLACES = [
    "notes{}.txt",
    "data{}/deep/result",
    "SP/mine{}.py",
    "SP/tiny/extra{}.py",
    "etc/hook{}.sh",
]


class Sequences(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.account = world, world.account
        self.path = self.account.environment("e")
        self.contents = []
        """The content of each of the user's files, which is unique."""
        self.in_place = {}
        """The files that must still be where they were put, by their place."""
        self.jobs = {}
        self.last_state = None

    def teardown(self):
        self.end_jobs()

    @initialize(start=st.sampled_from(["venv", "target", "layer"]), files=st.booleans())
    def start_with(self, start, files):
        self.world.restore(start)
        self.world.counts["sequences"] += 1
        if files:
            for place in PLACES:
                self.write_file(place)
            self.start_job()

    @precondition(lambda self: self.is_known())
    @rule(words=st.sampled_from(CHANGES), trouble=TROUBLES)
    def add(self, words, trouble):
        self.envkit(words, trouble)

    @rule(kind=st.sampled_from(["venv", "target"]), force=st.booleans(), trouble=TROUBLES)
    def create(self, kind, force, trouble):
        # Another kind has no place for what was inside a package.
        self.forget_places("SP/")
        words = ["create", ENTRY, "--name", "e", "--kind", kind]
        self.envkit([*words, "--force"] if force else words, trouble)

    @precondition(lambda self: self.is_known())
    @rule(trouble=TROUBLES)
    def rollback(self, trouble):
        self.forget_places("SP/")
        self.envkit(["rollback", "e"], trouble)

    @precondition(lambda self: self.is_known())
    @rule(trouble=TROUBLES)
    def repair(self, trouble):
        status = self.envkit(["repair", "e"], trouble)
        if not trouble:
            assert (status, self.state()) == (0, "ready")

    @precondition(lambda self: not os.path.lexists(self.path))
    @rule(trouble=TROUBLES)
    def adopt(self, trouble):
        self.envkit(["adopt", self.world.shared, "--name", "e"], trouble)

    @precondition(lambda self: self.is_known())
    @rule(trouble=TROUBLES)
    def remove(self, trouble):
        self.forget_places("")
        self.envkit(["remove", "e", "--yes"], trouble)

    @rule(force=st.booleans(), trouble=TROUBLES)
    def clean(self, force, trouble):
        status = self.envkit(["clean", "--force"] if force else ["clean"], trouble)
        assert status == 0 or trouble[0] == "kill"

    @rule(share=st.sampled_from([0.02, 0.3, 1]), links=st.booleans(), draw=st.integers(0, 99))
    def purge(self, share, links, draw):
        self.end_jobs()
        self.forget_places("")
        chance = random.Random(draw)
        for path in self.world.files():
            if (links or not path.is_symlink()) and chance.random() < share:
                if not path.is_symlink() and path.read_bytes() in self.contents:
                    self.contents.remove(path.read_bytes())
                path.unlink()
        self.world.counts["purge"] += 1

    @precondition(lambda self: self.path.is_dir())
    @rule(place=st.sampled_from(PLACES))
    def write_file(self, place):
        place = place.format(self.world.counts["file"])
        path, content = self.locate(place), self.new_content()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o600)
        self.contents.append(content)
        if self.state() == "ready":
            self.in_place[place] = content

    @precondition(lambda self: not self.jobs and self.locate("SP/helper.py").is_file())
    @rule()
    def patch_a_package(self):
        path = self.locate("SP/helper.py")
        if path.read_bytes() in self.contents:
            self.contents.remove(path.read_bytes())
        self.contents.append(b"VERSION = 1\n" + self.new_content())
        path.write_bytes(self.contents[-1])

    @precondition(lambda self: not self.jobs and (self.path / "pyvenv.cfg").exists())
    @rule(words=st.sampled_from(["install middle==1.0", "install addon==1.0", "uninstall middle"]))
    def pip(self, words):
        if self.state() == "ready":
            index = self.account.variables["PIP_INDEX_URL"]
            python = ["--python", self.path / "bin/python", "--no-cache"]
            self.account.run(*UV, "pip", *words.split(), *python, UV_DEFAULT_INDEX=index)
            self.world.counts["pip"] += 1

    @precondition(lambda self: len(self.jobs) < 2)
    @rule()
    def start_job(self):
        if self.state() == "ready":
            job = RunningJob(self.account, "e")
            self.jobs[job] = self.view_of(job)
            assert "tiny/__init__.py" in self.jobs[job][1]
            self.world.counts["job"] += 1

    @precondition(lambda self: self.jobs)
    @rule()
    def end_jobs(self):
        for job in self.jobs:
            job.end()
        self.jobs = {}

    @invariant()
    def no_file_of_the_users_is_lost(self):
        found = {path.read_bytes() for path in self.world.files() if not path.is_symlink()}
        assert [content for content in self.contents if content not in found] == []
        for place, content in self.in_place.items():
            path = self.locate(place)
            assert (path.read_bytes(), path.stat().st_mode & 0o777) == (content, 0o600)

    @invariant()
    def a_job_sees_one_build(self):
        for job, view in self.jobs.items():
            assert self.view_of(job) == view

    @invariant()
    def ready_means_that_it_imports(self):
        if self.state() == "ready":
            code = "import ctypes, tiny; ctypes.CDLL('libtinyblas.so.1'); print(tiny.__version__)"
            script = '. "$0/activate" && exec python -B -c "$1"'
            assert self.account.run("bash", "-c", script, self.path, code).stdout == "1.0.0\n"

    def envkit(self, words, trouble):
        words, (kind, number, start) = list(map(str, words)), trouble or (None, 0, "")
        options = self.account.options()
        if kind == "kill":
            command = [sys.executable, "-P", "-c", KILLER, str(number), start, *words]
            done = subprocess.run(command, capture_output=True, **options)
            wait_until(lambda: not is_worked_in(self.account.scratch))
        else:
            with self.world.with_free_inodes(number if kind else None):
                done = run_forked(sys.executable, words, env=options["env"], cwd=self.account.home)
        print(words, trouble, done.returncode, done.stdout, done.stderr, sep="\n")
        assert "Traceback" not in done.stderr and done.returncode in (0, 1, 2, -9)
        if done.returncode == -9:
            # For an instant, data has left one build and has no link in its place.
            self.in_place = {p: c for p, c in self.in_place.items() if self.locate(p).exists()}
        elif kind == "full" and done.returncode:
            self.envkit(["clean"], None)
        self.world.counts[f"{words[0]}: status {done.returncode}"] += 1
        return done.returncode

    def state(self):
        listed = {each["name"]: each["state"] for each in self.account.json("list")}
        self.last_state = listed.get("e")
        return self.last_state

    def is_known(self):
        """An invariant has asked after the last step."""
        return self.last_state is not None

    def locate(self, place):
        site_packages = next(self.path.glob("lib/*/site-packages"), self.path)
        return site_packages / place[3:] if place.startswith("SP/") else self.path / place

    def new_content(self):
        self.world.counts["file"] += 1
        return f"# mine {self.world.counts['file']}\n".encode()

    def forget_places(self, start):
        self.in_place = {p: c for p, c in self.in_place.items() if not p.startswith(start)}

    def view_of(self, job):
        return job.ask(OWN_VIEW), job.child_prints(VIEW)


class World:
    """An account whose scratch is a file system of its own, and three states to start from."""

    def __init__(self, account):
        self.account, self.counts = account, collections.Counter()
        maintainer = Account(account.folder / "maintainer", variables=account.variables.copy())
        maintainer.variables["SCRATCH"] = maintainer.scratch
        maintainer.envkit("create", ENTRY, "--kind", "venv", "--shared")
        self.shared = maintainer.environment(ENTRY)
        for start in ("venv", "target", "layer"):
            if start == "layer":
                account.envkit("adopt", self.shared, "--name", "e")
            else:
                account.envkit("create", ENTRY, "--name", "e", "--kind", start)
            # So that there is something to roll back.
            account.envkit("add", "e", "middle<2")
            (account.folder / start).mkdir()
            account.run("cp", "-a", account.home, account.scratch, account.folder / start)
            self.empty()

    def empty(self):
        self.account.run("find", self.account.home, self.account.scratch, "-mindepth", 1, "-delete")

    def restore(self, start):
        self.empty()
        self.account.run("cp", "-aT", self.account.folder / start, self.account.folder)

    def files(self):
        return sorted(
            path
            for directory, directories, names in os.walk(self.account.scratch / "envkit")
            for name in (*directories, *names)
            if (path := Path(directory, name)).is_symlink() or path.is_file()
        )

    @contextlib.contextmanager
    def with_free_inodes(self, free):
        if free is None:
            yield
            return
        disk = os.statvfs(self.account.scratch)
        self.remount(f"nr_inodes={disk.f_files - disk.f_ffree + free}")
        try:
            yield
        finally:
            self.remount(ROOMY)

    def remount(self, options):
        self.account.run("mount", "-o", f"remount,{options}", self.account.scratch)


@pytest.fixture
def world(member):
    need_root()
    member.run("mount", "-t", "tmpfs", "-o", ROOMY, "none", member.scratch)
    try:
        yield World(member)
    finally:
        member.run("umount", "--lazy", member.scratch)


def test_the_invariants_hold_in_any_sequence(world, request):
    count, first = request.config.getoption("sequences"), request.config.getoption("sequence_seed")
    options = settings(
        max_examples=count,
        stateful_step_count=8,
        derandomize=False,
        # Each attempt at a shorter sequence takes seconds.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(first)(lambda: Sequences(world)), settings=options)
    finally:
        print("Steps:", json.dumps(dict(sorted(world.counts.items()))))
    assert world.counts["sequences"] >= count
