"""Sample the GPUs of one job on this node, and the job's processes on them."""

import json
import os
import subprocess
import sys
import time
from typing import Any, Dict, List, Optional, Set

GPU_FIELDS = "index,uuid,utilization.gpu,memory.used,memory.total,name"
PROCESS_FIELDS = "gpu_uuid,pid,used_memory"
# Where the schedulers and sites' prologues list a job's GPUs, most exact first.
GPU_LISTS = ("CUDA_VISIBLE_DEVICES", "SGE_HGR_gpu", "SGE_HGR_gpus", "SGE_GPU")


def read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def variables_of(pid: int) -> Dict[str, str]:
    pairs = (each.partition("=") for each in read(pid, "environ").split("\0"))
    return {name: value for name, _, value in pairs}


def job_processes(marks: Dict[str, str], job_id: str) -> Set[int]:
    """Those with the job's variables, and their descendants. With none, the id is a pid."""
    stats = {int(n): read(int(n), "stat") for n in os.listdir("/proc") if n.isdigit()}
    parents = {pid: int(text.rpartition(")")[2].split()[1]) for pid, text in stats.items() if text}
    if marks:
        found = {pid for pid in parents if marks.items() <= variables_of(pid).items()}
    else:
        found = {int(job_id)} & set(parents)
    found -= {os.getpid(), os.getppid()}
    while True:
        children = {pid for pid, parent in parents.items() if parent in found} - found
        if not children:
            return found
        found |= children


def query(option: str, fields: str) -> List[List[str]]:
    command = ["nvidia-smi", f"{option}={fields}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60)
    except FileNotFoundError:
        sys.exit("It has no nvidia-smi on its PATH.")
    except subprocess.TimeoutExpired:
        sys.exit("nvidia-smi does not answer.")
    if done.returncode and "No devices" not in done.stdout:
        sys.exit(done.stdout.strip() or "nvidia-smi failed.")
    rows = (line.split(",", fields.count(",")) for line in done.stdout.splitlines())
    return [[cell.strip() for cell in row] for row in rows if len(row) == fields.count(",") + 1]


def number(text: str) -> Optional[int]:
    """None for `[N/A]` and the like."""
    return int(text) if text.isdigit() else None


def granted(pids: Set[int]) -> List[str]:
    listed = [v[name] for v in map(variables_of, pids) for name in GPU_LISTS if v.get(name)]
    entries = [entry for each in listed for entry in each.replace(",", " ").split()]
    return [entry[3:] if entry.startswith("gpu") else entry for entry in entries]


def sample(pids: Set[int], used_before: Set[str]) -> List[Dict[str, Any]]:
    gpus, apps = query("--query-gpu", GPU_FIELDS), query("--query-compute-apps", PROCESS_FIELDS)
    own = [app for app in apps if number(app[1]) in pids]
    used_before.update(app[0] for app in own)
    listed = granted(pids)
    # CUDA may count GPUs in another order than nvidia-smi, so a process is the better witness.
    is_settled = len(used_before) >= len(set(listed))
    samples = []
    for index, uuid, use, memory, total, name in gpus:
        is_listed = any(
            each == index or (len(each) > 4 and uuid.startswith(each)) for each in listed
        )
        if uuid in used_before or (is_listed and not is_settled):
            processes = [
                {
                    "pid": int(pid),
                    "command": " ".join(read(int(pid), "cmdline").replace("\0", " ").split())[:200],
                    "memory_mib": number(size),
                }
                for on, pid, size in own
                if on == uuid
            ]
            facts = {"gpu": int(index), "name": name, "use_percent": number(use)}
            sizes = {"memory_mib": number(memory), "total_mib": number(total)}
            samples.append({**facts, **sizes, "processes": processes, "time": time.time()})
    return samples


def main() -> None:
    request = json.loads(sys.argv[1])
    used_before: Set[str] = set()
    for turn in range(request["count"]):
        time.sleep(request["interval"] if turn else 0)
        pids = job_processes(request["marks"], request["id"])
        if turn and not pids:
            return
        for each in sample(pids, used_before):
            print("@envkit " + json.dumps(dict(each, event="sample")), flush=True)


if __name__ == "__main__":
    main()
