"""Written by envkit. Start a command on each node of a PBS job, as srun does under Slurm.

pbs_tmrsh needs no ssh, keeps its tasks in the job's limits and accounts, and returns their status,
which pbsdsh does not. It hands on neither variables nor the directory, so a script does.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from typing import List

# Each node has its own.
_OF_A_NODE = re.compile(r"PBS_|(CUDA|ROCR)_VISIBLE_DEVICES$|(TMPDIR|HOSTNAME|PWD|SHLVL|_)$")
# The job's shell sets these, and no other may.
_READ_ONLY = ("SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID")
# For the other tasks' last words, once one has failed.
LINGER_SECONDS = 2


def node_names() -> List[str]:
    """List the job's nodes, this one first."""
    with open(os.environ["PBS_NODEFILE"]) as file:
        names = file.read().split()
    return sorted(set(names), key=names.index)


def remote_shell() -> str:
    """Find pbs_tmrsh, which is often not on a job's PATH."""
    directories = [os.environ.get("PATH", "")]
    configuration = os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")
    if os.path.exists(configuration):
        with open(configuration) as file:
            directories += [
                f"{each}/bin" for each in re.findall(r"(?m)^PBS_EXEC=(.*)", file.read())
            ]
    found = shutil.which("pbs_tmrsh", path=":".join(directories))
    if not found:
        sys.exit("envkit: stopping this job: there is no pbs_tmrsh to reach its other nodes.")
    return found


def task_script(command: List[str]) -> str:
    """Return a script that runs a command as here. It takes the node's and the task's numbers."""
    lines = [
        f"export {name}={shlex.quote(value)}"
        for name, value in os.environ.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name)
        and not _OF_A_NODE.match(name)
        and name not in _READ_ONLY
    ]
    lines += [
        'export ENVKIT_NODEID="$1" ENVKIT_LOCALID="$2" ENVKIT_PROCID="$3"',
        f"cd {shlex.quote(os.getcwd())} || exit",
        "exec " + " ".join(map(shlex.quote, command)),
    ]
    return "\n".join([*lines, ""])


def run_tasks(tasks_on_node: int, command: List[str]) -> int:
    """Run all tasks, and return the status of the first that fails. PBS then ends the others."""
    # Arguments would show the variables to all users. The nodes share the sampler's directory.
    directory = os.environ.get("ENVKIT_JOB_FILES", os.curdir)
    os.makedirs(directory, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=".envkit-task-", dir=directory) as script:
        script.write(os.fsencode(task_script(command)))
        script.flush()
        tasks = []
        for node, name in enumerate(node_names()):
            start = [remote_shell(), name] if node else []
            for local in range(tasks_on_node):
                numbers = map(str, (node, local, node * tasks_on_node + local))
                words = [*start, "/bin/bash", os.path.abspath(script.name), *numbers]
                tasks.append(subprocess.Popen(words, stdin=subprocess.DEVNULL))
        while True:
            statuses = [task.poll() for task in tasks]
            failed = next(filter(None, statuses), 0)
            if failed:
                time.sleep(LINGER_SECONDS)
                return failed if failed > 0 else 128 - failed
            if None not in statuses:
                return 0
            time.sleep(0.2)
