"""Measure `envkit explain` on 1 GB of a job's output, with the cause at its end.

python -m benchmarks.long_log
"""

import json
import os
import random
import string
import subprocess
import sys
import time
from collections.abc import Callable

SIZE = 1_000_000_000
BLOCK_LINES = 20_000
CAUSE = b"\nslurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch\n"


def progress_bar(generator: random.Random) -> bytes:
    """Make one update of a Keras progress bar, with colour codes and some invalid bytes."""
    step = generator.randrange(1875)
    bar = ("=" * (step // 64) + ">").ljust(30, ".")
    text = f"\r\x1b[1m{step}/1875\x1b[0m \x1b[32m[{bar}]\x1b[0m - loss: {generator.random():.4f}"
    return text.encode() + (generator.randbytes(30) + b"\n" if step < 20 else b"\b" * 40)


def prose(generator: random.Random) -> bytes:
    """Make a line of random text, which is the worst case: no line is like another."""
    return "".join(generator.choices(string.ascii_lowercase + "    ", k=100)).encode() + b"\n"


def measure(line: Callable[[random.Random], bytes]) -> str:
    """Pipe generated lines into `envkit explain`, and describe its time and peak memory."""
    generator = random.Random(0)
    # More than the reader remembers, so that repeating them is no help to it.
    blocks = [b"".join(line(generator) for _ in range(BLOCK_LINES)) for _ in range(12)]
    command = [sys.executable, "-m", "envkit", "explain", "--json"]
    reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert reader.stdin and reader.stdout
    started, written = time.monotonic(), 0
    while written < SIZE:
        written += sum(map(reader.stdin.write, blocks))
    reader.stdin.write(CAUSE)
    reader.stdin.flush()
    # The peak that wait4 gives would include this process's own, from before the exec.
    with open(f"/proc/{reader.pid}/status") as status:
        peak = next(int(row.split()[1]) for row in status if row.startswith("VmHWM"))
    reader.stdin.close()
    [cause] = json.load(reader.stdout)["causes"]
    os.waitpid(reader.pid, 0)
    seconds = time.monotonic() - started
    return f"{written / 1e9:.2f} GB in {seconds:.0f} s and {peak / 1e3:.0f} MB: {cause['id']}"


if __name__ == "__main__":
    for kind in (progress_bar, prose):
        print(f"{kind.__name__}: {measure(kind)}", flush=True)
