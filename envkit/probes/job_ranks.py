"""Written by envkit. Tell each process of a job its place among the others, and start it.

    job_ranks.py nodes JOB_NUMBER       on the first node: print ADDRESS:PORT for each node
    job_ranks.py torchrun N -- CMD...   on each node: start N ranks through torchrun
    job_ranks.py tasks N -- CMD...      as one of a node's N tasks
    job_ranks.py workers 1 -- CMD...    as a node's only task
    job_ranks.py pbs N -- CMD...        on a PBS job's first node: start N tasks on each

A rank's output gets the prefix `[rankN]: `, and a rank that fails is named.
"""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import IO, Dict, List, Tuple

# PYTHONSAFEPATH would hide the two below, which are in the same directory.
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
import job_pbs
import job_requeue

# Below the ports that Linux hands out by itself.
FIRST_PORT, PORT_BLOCKS, PORTS_IN_BLOCK = 20000, 1500, 8
DRAIN_SECONDS = 5
ECHO_SECONDS = 2
STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
PASSED_ON = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2, job_requeue.WARNING_TO_RANKS)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def node_addresses() -> List[str]:
    """List the addresses by which the job's nodes are reached. Slurm's names may not resolve."""
    if "PBS_NODEFILE" in os.environ and "SLURM_JOB_ID" not in os.environ:
        hosts = job_pbs.node_names()
        return hosts if len(hosts) > 1 else ["127.0.0.1"]
    nodes = os.environ.get("SLURM_JOB_NODELIST")
    if not nodes or os.environ.get("SLURM_JOB_NUM_NODES", "1") == "1":
        return ["127.0.0.1"]
    names = job_requeue.output_of("scontrol", "show", "hostnames", nodes).split()
    if not names:
        sys.exit("envkit: stopping this job: scontrol does not list its nodes.")
    shown = job_requeue.output_of("scontrol", "--oneliner", "show", "node", nodes)
    addresses = dict(re.findall(r"(?m)^NodeName=(\S+) .*\bNodeAddr=(\S+)", shown))
    return [addresses.get(name, name) for name in names]


def is_free(port: int) -> bool:
    """Tell whether a server could listen on a port of this node."""
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True


def endpoints(job_number: int) -> List[str]:
    """Give each node a port of the job's own block, or of the next one that is free here."""
    for step in range(PORT_BLOCKS):
        first = FIRST_PORT + (job_number + step) % PORT_BLOCKS * PORTS_IN_BLOCK
        if all(map(is_free, range(first, first + PORTS_IN_BLOCK))):
            break
    # A site may run several nodes on one host.
    return [
        f"{address}:{first + index % PORTS_IN_BLOCK}"
        for index, address in enumerate(node_addresses())
    ]


def task_number(name: str) -> str:
    """Return this task's NODEID, LOCALID or PROCID, as job_pbs.py or srun has set it."""
    return os.environ.get(f"ENVKIT_{name}") or os.environ[f"SLURM_{name}"]


def place() -> Tuple[List[str], int]:
    """Return all nodes' endpoints, and this node's index among them."""
    nodes = os.environ["ENVKIT_NODES"].split(",")
    return nodes, int(task_number("NODEID")) if len(nodes) > 1 else 0


def rank_variables(mode: str, ranks_on_node: int) -> Dict[str, str]:
    """Return what PyTorch, JAX and TensorFlow read to find each other."""
    nodes, node = place()
    size = len(nodes) * ranks_on_node
    variables = {
        "RANK": task_number("PROCID") if size > 1 else "0",
        "LOCAL_RANK": task_number("LOCALID") if size > 1 else "0",
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(ranks_on_node),
        "NODE_RANK": str(node),
        "JAX_COORDINATOR_ADDRESS": nodes[0],
    }
    if mode == "workers":
        task = {"type": "worker", "index": node}
        variables["TF_CONFIG"] = json.dumps({"cluster": {"worker": nodes}, "task": task})
    return variables


def run_torchrun(ranks_on_node: int, command: List[str]) -> int:
    """Run torchrun to its end, and take the scheduler's signals past it to its ranks."""
    nodes, node = place()
    address, _, port = nodes[0].rpartition(":")
    # A dynamic rendezvous needs each host's name to resolve. Only later releases take dashes.
    options = [f"--nnodes={len(nodes)}", f"--nproc_per_node={ranks_on_node}", f"--node_rank={node}"]
    options += [f"--master_addr={address}", f"--master_port={port}", "--max_restarts=0"]
    rank = [sys.executable, "-S", os.path.abspath(__file__), "rank", "1", "--", *command]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *options, "--no_python"]
    child = subprocess.Popen([*torchrun, *rank])

    def pass_on(number: int, _: object) -> None:
        ranks = job_requeue.Processes().children.get(child.pid, [])
        job_requeue.send(ranks or ([child.pid] if number in STOPPING else []), number)

    for number in PASSED_ON:
        signal.signal(number, pass_on)
    return job_requeue.shell_status(child.wait())


def copy_with_prefix(source: IO[bytes], target: int, prefix: bytes) -> None:
    """Copy whole lines, so that those of several ranks do not run into each other."""
    rest = b""
    while True:
        read = os.read(source.fileno(), 65536)
        lines = _LINE.findall(rest + read)
        is_open = bool(read) and not lines[-1].endswith((b"\n", b"\r")) and len(lines[-1]) < 65536
        rest = lines.pop() if is_open else b""
        for line in lines:
            # PyTorch gives its tracebacks the same prefix.
            text = line if line.startswith(prefix) else prefix + line
            with contextlib.suppress(OSError):
                os.write(target, text if text.endswith((b"\n", b"\r")) else text + b"\n")
        if not read:
            return


def run_rank(command: List[str]) -> int:
    """Run one rank to its end, and return its exit status."""
    prefix = "[rank{}]: ".format(os.environ["RANK"])
    child = job_requeue.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    told: Dict[int, float] = {}

    def pass_on(number: int, _: object) -> None:
        if number == job_requeue.WARNING_TO_RANKS:
            number = signal.SIGUSR1
        # One may come both from Slurm and from the node's task.
        if time.monotonic() - told.get(number, -ECHO_SECONDS) >= ECHO_SECONDS:
            told[number] = time.monotonic()
            job_requeue.tell(child.pid, number)

    for number in PASSED_ON:
        signal.signal(number, pass_on)
    copiers = [
        threading.Thread(target=copy_with_prefix, args=(each, to, prefix.encode()), daemon=True)
        for each, to in ((child.stdout, 1), (child.stderr, 2))
    ]
    for copier in copiers:
        copier.start()
    status = job_requeue.shell_status(child.wait())
    was_stopped = bool(set(told) - {signal.SIGUSR1})
    if signal.SIGUSR1 in told and status in job_requeue.UNFINISHED:
        status = 0
    for copier in copiers:
        # A loader's workers may hold the pipes open, and a rank that failed is soon stopped too.
        copier.join(DRAIN_SECONDS / 20 if status else DRAIN_SECONDS)
    if status and not was_stopped:
        node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        how = f"exited with status {status}"
        if child.returncode < 0:
            names = {each.value: each.name for each in signal.Signals}
            how = f"died from signal {status - 128} ({names.get(status - 128, 'unnamed')})"
        print(f"{prefix}envkit: this rank, on {node}, {how}.", file=sys.stderr, flush=True)
    return status


def main() -> None:
    """Do as the module's docstring says."""
    mode, number, command = sys.argv[1], int(sys.argv[2]), sys.argv[4:]
    if mode == "nodes":
        print(",".join(endpoints(number)))
        return
    if mode == "pbs":
        sys.exit(job_pbs.run_tasks(number, command))
    # gRPC would take a site's web proxy to reach the other nodes, and hang.
    hosts = sorted({each.rpartition(":")[0] for each in place()[0]})
    os.environ.setdefault("no_grpc_proxy", ",".join(hosts))
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    if mode == "torchrun":
        sys.exit(run_torchrun(number, command))
    if mode != "rank":
        os.environ.update(rank_variables(mode, number))
    os._exit(run_rank(command))


if __name__ == "__main__":
    main()
