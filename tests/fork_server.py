"""Run envkit by forking a process that has imported it, which is most of a short command's cost.

Run as a script, this is that process. Tests of start-up, signals, namespaces and the loader's
variables start a new Python instead; `Account.envkit` decides.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_REQUEST_BYTES = 100_000
TIMEOUT_SECONDS = 900


def run_forked(python, arguments, *, env, cwd, user=None, group=None):
    """Run `envkit ARGUMENTS` as `subprocess.run` would, with its output captured as text."""
    request = json.dumps({"arguments": arguments, "env": env, "cwd": str(cwd)}).encode()
    answer, answer_to = socket.socketpair()
    with answer, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with answer_to:
            files = [out.fileno(), err.fileno(), answer_to.fileno()]
            socket.send_fds(_server(python, user, group), [request], files)
        answer.settimeout(TIMEOUT_SECONDS + 10)
        status = int(answer.recv(20))
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


@functools.cache
def _server(python, user, group):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    identity = {"user": user, "group": group, "extra_groups": []} if user else {}
    with theirs:
        # As text, because an unprivileged user may be unable to read the checkout.
        process = subprocess.Popen(
            [python, "-P", "-c", Path(__file__).read_text()],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            env={"LANG": "C.UTF-8"},
            cwd="/",
            **identity,
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _import_envkit():
    import envkit

    for module in pkgutil.walk_packages(envkit.__path__, "envkit."):
        # These run in other processes.
        if not any(part in module.name for part in ("probes", "bootstrap", "conda_worker")):
            importlib.import_module(module.name)
    importlib.import_module("filelock")
    gc.freeze()


def _serve():
    """Return a request and its output files, in a new process for each. Exit when tests end."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, files, _, _ = socket.recv_fds(requests, MAX_REQUEST_BYTES, 3)
        if not request:
            os._exit(0)
        if os.fork():
            for file in files:
                os.close(file)
            continue
        requests.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        out, err, answer = files
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os.write(answer, str(status).encode())
            os._exit(0)
        os.close(answer)
        return json.loads(request), out, err


def _become_envkit(request, out, err):
    for file, standard in ((out, 1), (err, 2)):
        os.dup2(file, standard)
        os.close(file)
    os.environ.clear()
    os.environ.update(request["env"])
    os.chdir(request["cwd"])
    tempfile.tempdir = None
    signal.alarm(TIMEOUT_SECONDS)
    sys.argv = ["envkit", *request["arguments"]]
    importlib.import_module("envkit.__main__").main()


if __name__ == "__main__":
    _import_envkit()
    _become_envkit(*_serve())
