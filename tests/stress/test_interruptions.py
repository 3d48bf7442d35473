"""Ctrl-C and `kill -9`, sent while envkit is paused just before a known change to its files."""

import os
import shutil
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from signal import SIGCONT, SIGINT, SIGKILL

import pytest
from labs import write_lab
from support import files_under, in_full_run, is_worked_in, wait_until

NAME = "kept"
PAUSING = Path(__file__).with_name("pausing.py")
STATUS = {SIGINT: 130, SIGKILL: -SIGKILL}
# Each is a pattern for the lines of pausing.py, and which match of it to pause at.
POINTS = {
    "half-built": (r"^os\.rename .*/builds/[^/]+/activate$", 1),
    "before-the-switch": (r"^os\.rename .*/envkit/envs/[^/]+$", 1),
    "before-the-saved-record": (r"^os\.rename .*/state/envkit/envs/[^/]+/record\.json$", 1),
    "before-the-new-link": (r"^os\.symlink .*/envkit/envs/", 1),
    "before-the-link-goes": (r"^os\.remove \S+/envkit/envs/doomed ", 1),
    "half-deleted": (r"^os\.rmdir ", 3),
    "half-copied": (r"^os\.rename \S+/\.envkit-copying-\w+ ", 100),
    "directory-moved-aside": (r"^os\.rename \S+/\.keras\.envkit-link ", 2),
    "before-the-shell-file": (r"^os\.rename .*/\.bashrc$", 1),
    "before-the-kernel": (r"^os\.rename .*/kernel\.json$", 1),
}
IN_CI = ("create", "force", "remove", "repair")
INTERRUPTIONS = {
    "create": [("half-built", SIGINT), ("before-the-saved-record", SIGKILL)],
    "force": [("before-the-switch", SIGKILL), ("before-the-saved-record", SIGINT)],
    "add": [("half-built", SIGKILL), ("before-the-switch", SIGINT)],
    "repair": [("before-the-new-link", SIGKILL), ("half-built", SIGINT)],
    "remove": [("before-the-link-goes", SIGINT), ("half-deleted", SIGKILL)],
    "keras": [("half-copied", SIGINT), ("directory-moved-aside", SIGKILL)],
    "onboard": [("before-the-shell-file", SIGKILL), ("before-the-kernel", SIGINT)],
}


class Scene:
    """Each method named in `INTERRUPTIONS` sets a scene, and returns the command to interrupt."""

    def __init__(self, subject):
        self.subject, self.account, self.numbers = subject, subject.account, count()
        self.account.envkit(*subject.create(NAME))
        self.notes = self.account.environment(NAME) / "notes.txt"
        self.log = self.account.folder / "changes.log"

    def create(self):
        if "new" in self.ready():
            self.account.envkit("remove", "new", "--yes")
        self.account.envkit("clean")
        return self.subject.create("new")

    def force(self):
        return self.subject.create(NAME, "--force")

    def add(self):
        self.notes.write_text("mine")
        return ("add", NAME, f"{self.subject.extra}<{99 + next(self.numbers)}")

    def repair(self):
        self.notes.write_text("mine")
        (self.account.environment(NAME) / "activate").unlink()
        return ("repair", NAME)

    def remove(self):
        self.account.envkit(*self.subject.create("doomed"))
        return ("remove", "doomed", "--yes")

    def keras(self):
        shutil.rmtree(self.account.scratch / ".keras")
        (self.account.home / ".keras").unlink()
        (self.account.home / ".keras").mkdir()
        for number in range(200):
            (self.account.home / f".keras/{number}").write_text("mine")
        return ("keras", "link")

    def onboard(self):
        self.account.envkit("onboard", "--undo", "--yes")
        rc = self.account.home / ".bashrc"
        assert not rc.exists() or rc.read_text() == "mine"
        rc.write_text("mine")
        table = f'[envs.lab]\nentry = "{self.subject.entry}"\nkind = "venv"\n'
        lab = write_lab(self.account, f"version = 1\n{table}")
        return ("onboard", lab, "--yes", "--no-doctor", "--shell=bash")

    def ready(self):
        return [each["name"] for each in self.account.json("list") if each["state"] == "ready"]

    def pausing(self, pattern, number):
        """Return the account, with an envkit that pauses at that match of a pattern."""
        command = [sys.executable, "-P", PAUSING, self.log, pattern, number]
        return replace(self.account, command=command)

    def interrupt(self, words, point, signal):
        with self.pausing(*point).start(*words) as running:
            event = os.waitid(os.P_PID, running.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert event.si_code == os.CLD_STOPPED, f"it ended before {point}"
            running.send_signal(signal)
            running.send_signal(SIGCONT)
            errors = running.communicate()[1]
        assert (running.returncode, "Traceback" in errors) == (STATUS[signal], False), errors
        # A killed envkit leaves its installers running.
        wait_until(lambda: not is_worked_in(self.account.folder))

    def check_recovery(self, command, words):
        """Check that what is listed as ready has its files, and that a rerun ends the job."""
        account, ready = self.account, self.ready()
        assert NAME in ready or command == "repair"
        for name in ready:
            assert account.json("repair", name, "--dry-run")["missing"] == [], name
        if command != "remove" or "doomed" in [each["name"] for each in account.json("list")]:
            account.envkit(*words)
        ready = self.ready()
        made = {"create": ["new"], "onboard": ["lab"]}.get(command, [])
        assert sorted(ready) == [NAME, *made]
        assert all(map(self.subject.is_whole, ready))
        if command in ("add", "repair"):
            assert self.notes.read_text() == "mine"
        if command == "keras":
            assert len(files_under(account.home / ".keras")) == 200
        account.envkit("clean")
        assert len(list(account.scratch.glob("envkit/builds/*"))) == len(ready)


@pytest.mark.parametrize("command", [*IN_CI, *in_full_run(*sorted(INTERRUPTIONS.keys() - IN_CI))])
def test_nothing_is_lost_and_a_rerun_succeeds(subject, command):
    scene = Scene(subject)
    for point, signal in INTERRUPTIONS[command]:
        words = getattr(scene, command)()
        scene.interrupt(words, POINTS[point], signal)
        scene.check_recovery(command, words)


@pytest.mark.full
@pytest.mark.parametrize("command", INTERRUPTIONS)
def test_nothing_is_lost_at_points_spread_over_the_command(subject, command, pytestconfig):
    scene, moments = Scene(subject), pytestconfig.getoption("moments")
    # The first run may do less or more than the later ones, so the second is counted.
    for _ in range(2):
        scene.pausing("", 0).envkit(*getattr(scene, command)())
        subject.account.envkit("clean")
    changes = len(scene.log.read_text().splitlines())
    for moment in range(moments):
        words = getattr(scene, command)()
        number = 1 + changes * (2 * moment + 1) // (2 * moments + 1)
        scene.interrupt(words, ("", number), [SIGKILL, SIGINT][moment % 2])
        scene.check_recovery(command, words)
