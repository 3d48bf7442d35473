"""Ctrl-C and `kill -9` at seeded moments. --moments says how many for each command."""

import random
import re
import shutil
import signal
import time
from itertools import count

import pytest
from labs import write_lab
from support import files_under

NAME = "kept"


class Scene:
    """Each method sets a scene, and returns the command to interrupt."""

    def __init__(self, subject):
        self.subject, self.account, self.numbers = subject, subject.account, count()
        self.account.envkit(*subject.create(NAME))
        self.notes = self.account.environment(NAME) / "notes.txt"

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


@pytest.mark.parametrize(
    "command", ["create", "force", "add", "repair", "remove", "keras", "onboard"]
)
def test_nothing_is_lost_and_a_rerun_succeeds(subject, command, pytestconfig):
    scene, account, chance = Scene(subject), subject.account, random.Random(command)
    words = getattr(scene, command)()
    started = time.monotonic()
    account.envkit(*words)
    usual, moments = time.monotonic() - started, pytestconfig.getoption("moments")
    for moment in range(moments):
        words, number = getattr(scene, command)(), [signal.SIGKILL, signal.SIGINT][moment % 2]
        running = account.start(*words)
        time.sleep(usual * (moment + chance.random()) / moments)
        running.send_signal(number)
        errors = running.communicate()[1]
        # Before envkit's first line has run, Python's own start-up is all that can be stopped.
        assert not re.search(r'__main__\.py", line \d+, in main\n', errors), errors
        ready = scene.ready()
        assert NAME in ready or command == "repair"
        for name in ready:
            found = account.json("repair", name, "--dry-run")
            assert found["missing"] == [], (moment, name)
        if command != "remove" or "doomed" in [each["name"] for each in account.json("list")]:
            account.envkit(*words)
        assert all(map(subject.is_whole, scene.ready()))
        if command in ("add", "repair"):
            assert scene.notes.read_text() == "mine"
        if command == "keras":
            assert len(files_under(account.home / ".keras")) == 200
    account.envkit("clean")
    assert len(list(account.scratch.glob("envkit/builds/*"))) == len(scene.ready())
