"""Measure envkit and the alternatives on storage with a cluster's latency, and print a table.

python -m benchmarks.cluster_storage --work DIRECTORY

It needs root, libfuse3's headers, 25 GB, and micromamba, pixi and conda-pack on PATH.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import alternatives
from benchmarks.compare import ENVKIT, Account
from benchmarks.measuring import Figures, disk_usage
from envkit.compat.matrix import load_matrix
from envkit.locks.lock import stored_lock

ENTRY = "tf-2.4-gpu"
RANKS = 8


@dataclass(frozen=True)
class Contender:
    """Holds one way's shell commands. They run on the slow storage; $LOCAL is the node's disk."""

    create: str
    """It ends with an import, as envkit's own check does."""
    python: str
    remove: str
    before_importing: str = "true"
    has_envkit: bool = False

    @property
    def steps(self) -> dict[str, str]:
        importing = f"{self.python} {alternatives.IMPORT}"
        ranks = f"seq {RANKS} | xargs -P{RANKS} -I{{}} {importing}"
        steps = {
            "create": self.create,
            "first import": f"{self.before_importing} && {importing}",
            f"{RANKS} ranks": f"{self.before_importing} && {ranks}",
        }
        if self.has_envkit:
            steps |= {name: f"{ENVKIT} {name}" for name in ("list", "doctor --quick")}
        return steps | {"remove": self.remove}


def contenders(pixi_project: Path) -> dict[str, Contender]:
    """Describe each way to get the entry's packages."""
    pixi = alternatives.pixi_command(pixi_project, "project")
    pixi_python = "project/.pixi/envs/default/bin/python"
    # It packs the same packages, installed on the node's disk. An uncompressed tar is its fastest.
    conda_pack = (
        f'(cd "$LOCAL" && export HOME="$LOCAL" && {pixi}) && conda-pack --quiet '
        '--ignore-missing-files --prefix "$LOCAL/project/.pixi/envs/default" --output env.tar'
    )
    unpack = 'tar -xf env.tar -C "$LOCAL" && "$LOCAL/bin/python" "$LOCAL/bin/conda-unpack"'

    def envkit(options: str) -> Contender:
        return Contender(
            f"{ENVKIT} create {ENTRY} --prefix . {options}",
            "python",
            f"{ENVKIT} remove {ENTRY} --yes && {ENVKIT} clean --prefix . --force",
            f". envkit/envs/{ENTRY}/activate",
            has_envkit=True,
        )

    return {
        "By hand": Contender(
            alternatives.manual_command(ENTRY), "env/bin/python", "rm -rf env home/.[a-z]*"
        ),
        "pixi": Contender(pixi, pixi_python, "rm -rf project home/.[a-z]*"),
        "conda-pack": Contender(conda_pack, '"$LOCAL/bin/python"', "rm env.tar", unpack),
        "envkit": envkit(""),
        "envkit `--packed`": envkit("--packed"),
    }


class SlowStorage:
    """Mounts a directory behind a delay. Each mount starts with empty caches, as on a new node."""

    def __init__(self, work: Path, microseconds: int) -> None:
        self.program, self.backing, self.path = work / "slow_fs", work / "backing", work / "slow"
        self.microseconds = microseconds
        self.path.mkdir()
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True)
        source = Path(__file__).with_name("slow_fs.c")
        subprocess.run(["cc", "-O2", "-o", self.program, source, *shlex.split(flags)], check=True)

    @contextlib.contextmanager
    def mounted(self) -> Iterator[Figures]:
        """Mount it for a block. What is yielded then has the numbers of requests."""
        counts: Figures = {}
        command = [str(self.program), str(self.backing), str(self.path), str(self.microseconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            while not os.path.ismount(self.path) and server.poll() is None:
                time.sleep(0.05)
            try:
                # The steps delete what they find there.
                if sorted(os.listdir(self.path)) != sorted(os.listdir(self.backing)):
                    raise SystemExit(f"{self.path} does not show {self.backing}.")
                yield counts
            finally:
                # It unmounts itself. Another mount namespace could keep it alive after `umount`.
                server.terminate()
            metadata, data = map(float, server.communicate()[0].split())
            counts.update(metadata=metadata, data=data)


def measure_steps(storage: SlowStorage, contender: Contender) -> Iterator[tuple[str, Figures]]:
    """Run each step as on a node that has not seen the environment before."""
    account, local = Account(storage.backing), storage.backing.with_name("local")
    account.directory = storage.path
    account.variables |= {"HOME": f"{storage.path}/home", "LOCAL": str(local)}
    account.variables["ENVKIT_TMPDIR"] = str(local)
    for name, line in contender.steps.items():
        local.mkdir()
        with storage.mounted() as counts:
            figures = account.run(line)
        shutil.rmtree(local)
        yield name, figures | counts | (disk_usage(storage.backing) if name == "create" else {})
    shutil.rmtree(storage.backing)


def table_lines(results: dict[str, dict[str, Figures]]) -> Iterator[str]:
    """Format seconds, with the requests for metadata in brackets, as a Markdown table."""
    steps = max((list(each) for each in results.values()), key=lambda names: len(names))
    columns = ["", *steps, "Inodes", "Disk, MB", "Memory of create, MB"]
    yield f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"
    for title, by_step in results.items():
        cells = [
            f"{each['wall']:.1f} ({each['metadata']:,.0f})" if (each := by_step.get(step)) else ""
            for step in steps
        ]
        made = by_step["create"]
        cells += [f"{n:,.0f}" for n in (made["inodes"], made["bytes"] / 1e6, made["memory"] / 1e6)]
        yield f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    """Measure each way once."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a directory on a local disk")
    parser.add_argument("--delay", type=int, default=1000, help="in microseconds; default: 1000")
    parser.add_argument("--only", action="append", help="a row's title; default: all")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work.absolute()) as temporary:
        work = Path(temporary)
        lock, locker = stored_lock(load_matrix().candidates(ENTRY)[0]), Account(work / "locker")
        assert lock
        alternatives.lock_with_pixi(lock, work / "pixi", locker.variables)
        storage, results = SlowStorage(work, arguments.delay), dict[str, dict[str, Figures]]()
        for title, contender in contenders(work / "pixi").items():
            if title not in (arguments.only or [title]):
                continue
            for step, figures in measure_steps(storage, contender):
                results.setdefault(title, {})[step] = figures
                print(f"{title}, {step}: {figures}", file=sys.stderr, flush=True)
        print(*table_lines(results), sep="\n")


if __name__ == "__main__":
    main()
