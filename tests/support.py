"""What most tests share: an account with an empty home, from which to run envkit."""

import contextlib
import grp
import hashlib
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from fork_server import MAX_REQUEST_BYTES, run_forked

CHECKOUT = Path(__file__).resolve().parent.parent
FROM_CHECKOUT = [sys.executable, "-P", "-m", "envkit"]
UV = [sys.executable, "-m", "uv", "--quiet"]
NETWORK_VARIABLES = ("SSL_CERT_FILE", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PIP_INDEX_URL")


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must have it: {reason}")
    pytest.skip(reason)


def need(program, path=None):
    return shutil.which(program, path=path) or unavailable(f"{program} is not installed")


def need_root():
    if os.geteuid() != 0:
        unavailable("switching users and mounting need root")


def in_full_run(*values):
    """Mark values of a parameter that only repeat the others, so that CI leaves them out."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def wait_until(condition, seconds=120):
    """Returns the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return value


def is_worked_in(directory):
    """Tell whether any process has its working directory there or below."""
    for link in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (link / "cwd").readlink().is_relative_to(directory):
                return True
    return False


def delete_later(directory):
    """Delete in the background, as gigabytes take minutes that nobody need wait for."""
    subprocess.run(["sh", "-c", 'rm -rf "$1" >/dev/null 2>&1 &', "-", directory], check=True)


def faults(findings):
    return {name: f["status"] for name, f in findings.items() if f["status"] in ("warn", "fail")}


def sums_under(folder):
    """Of each file and link, bytecode included."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def sums_of_build(environment):
    """Of each file and link, without what differs between any two builds of one lock."""
    build, sums = environment.resolve(), {}
    for path in build.rglob("*"):
        has_hashes = path.name in ("history.json", "index", "manifest.json", "RECORD")
        if has_hashes or path.suffix == ".pyc" or path.parent.name == "conda-meta":
            continue
        if path.is_symlink() or path.is_file():
            content = os.readlink(bytes(path)) if path.is_symlink() else path.read_bytes()
            content = content.replace(build.name.encode(), b"")
            sums[path.relative_to(build)] = hashlib.sha256(content).hexdigest()
    return sums


def dates_under(folder):
    """Of each file and link. A file that is written anew with the same content shows here."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)): path.lstat().st_mtime_ns for path in paths}


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@dataclass
class Account:
    folder: Path
    command: list = field(default_factory=FROM_CHECKOUT.copy)
    user: str | None = None
    variables: dict = field(default_factory=dict)
    network: int | None = None
    """A process whose network namespace the commands run in."""

    group: str | None = None
    """In place of the user's own."""
    namespaces: tuple = ("--net",)
    """Those of `network` that are entered."""

    def __post_init__(self):
        self.home, self.scratch = self.folder / "home", self.folder / "scratch"
        for folder in (self.home, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
            if self.user:
                shutil.chown(folder, self.user)

    @property
    def gid(self):
        own = pwd.getpwnam(self.user or "root").pw_gid
        return grp.getgrnam(self.group).gr_gid if self.group else own

    def options(self, **variables):
        usual = {"HOME": self.home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        # Whatever cluster the tests run on, they see only those that they start.
        usual["ENVKIT_SITE"] = "local"
        merged = usual | self.variables | variables
        options = {
            "env": {name: str(value) for name, value in merged.items() if value is not None},
            "cwd": self.home,
            "text": True,
            "stdin": subprocess.DEVNULL,
        }
        if self.user and not self.network:
            options |= {"user": self.user, "group": self.gid, "extra_groups": []}
        return options

    def words(self, command):
        entering = []
        if self.network:
            user = pwd.getpwnam(self.user or "root")
            ids = [f"--setuid={user.pw_uid}", f"--setgid={self.gid}"]
            entering = [shutil.which("nsenter"), f"--target={self.network}", *self.namespaces]
            if "--mount" in self.namespaces:
                # That namespace's /proc shows only the cluster's own processes.
                entering += [f"--wdns={self.home}", shutil.which("unshare"), "--mount-proc"]
            entering += ids
        return list(map(str, [*entering, *command]))

    def run(self, *command, status=0, **variables):
        done = subprocess.run(
            self.words(command), capture_output=True, timeout=900, **self.options(**variables)
        )
        assert done.returncode == status, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def envkit(self, *arguments, status=0, **variables):
        words, options = list(map(str, arguments)), self.options(**variables)
        if python := self._python_to_fork(words, options["env"]):
            user, group = options.get("user"), options.get("group")
            done = run_forked(
                python, words, env=options["env"], cwd=self.home, user=user, group=group
            )
            assert done.returncode == status, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        else:
            done = self.run(*self.command, *arguments, status=status, **variables)
        assert "run" in arguments or "\nTraceback" not in f"\n{done.stderr}", done.stderr
        return done

    def _python_to_fork(self, words, env):
        """Return envkit's Python, or None where only a new process would behave as a user's."""
        read_at_start = any(name.startswith(("PYTHON", "LD_", "LC_")) for name in env)
        is_large = len(json.dumps([words, env])) > MAX_REQUEST_BYTES // 2
        if self.network or read_at_start or is_large or env.get("LANG") != "C.UTF-8":
            return None
        if self.command == FROM_CHECKOUT:
            return sys.executable
        if len(self.command) == 1 and str(self.command[0]).endswith("/from-wheel/bin/envkit"):
            return str(Path(self.command[0]).with_name("python"))
        return None

    def json(self, *arguments, **keywords):
        end = arguments.index("--") if "--" in arguments else len(arguments)
        done = self.envkit(*arguments[:end], "--json", *arguments[end:], **keywords)
        return json.loads(done.stdout)

    def start(self, *arguments):
        command = self.words([*self.command, *arguments])
        return subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A shell that put the tests in the background has told them to ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **self.options(),
        )

    def findings(self, *arguments, **keywords):
        report = self.json("doctor", *arguments, **keywords)
        assert report["ok"] == (keywords.get("status", 0) == 0)
        return {finding["id"]: finding for finding in report["findings"]}

    def after_mounting(self, script):
        """This account, on a node where root has run a script in a mount namespace of its own."""
        need_root()
        user = pwd.getpwnam(self.user or "root")
        become = [need("setpriv"), f"--reuid={user.pw_uid}", f"--regid={self.gid}"]
        start = [need("unshare"), "--mount", "sh", "-ec", f'{script}\nexec "$@"', "-"]
        return replace(self, user=None, command=[*start, *become, "--clear-groups", *self.command])

    def environment(self, name):
        return self.scratch / "envkit/envs" / name

    def site_packages(self, name):
        environment = self.environment(name)
        return next(environment.glob("lib/*/site-packages"), environment)

    def prints(self, name, code):
        """Run code with an environment's Python, and return its output."""
        return self.envkit("run", name, "--", "python", "-B", "-c", code).stdout.strip()

    def pip(self, name, *words):
        """Change an environment past envkit. The tiny framework's own pip is empty."""
        python = ["--python", self.environment(name) / "bin/python", "--no-cache"]
        self.run(*UV, "pip", *words, *python, UV_DEFAULT_INDEX=self.variables["PIP_INDEX_URL"])

    def builds(self):
        return sorted(path for path in self.scratch.glob("envkit/builds/*") if path.is_dir())

    def set_aside(self, name):
        """Return the text of each file of a name that envkit has set aside."""
        return [path.read_text() for path in self.scratch.glob(f"envkit/replaced/**/{name}")]
