"""Measure envkit beside the alternatives, in turns, and print Markdown tables of the medians.

python -m benchmarks.compare --work FOLDER    (needs micromamba and pixi on PATH, and 20 GB)
"""

import argparse
import os
import shlex
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec import structs

from benchmarks import rivals
from benchmarks.measuring import Figures, footprint, measure
from envkit.compat.matrix import load_matrix
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import read_record, write_record
from envkit.locks.lock import stored_lock

ENVKIT = shlex.quote(str(Path(sys.executable).with_name("envkit")))
PYTHON = shlex.quote(sys.executable)
QUICK_ROUNDS = 21
Results = Iterator[tuple[str, Figures]]


class Account:
    """An empty home and an empty folder to work in, so that every cache starts cold."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        (directory / "home").mkdir(parents=True)
        unwanted = ("XDG_", "MAMBA_", "ENVKIT_", "PIP_CACHE", "UV_CACHE", "SCRATCH")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.variables |= {"HOME": str(directory / "home"), "PIXI_TLS_ROOT_CERTS": "system"}

    def run(self, line: str) -> Figures:
        return measure(
            ["sh", "-c", f"cd {shlex.quote(str(self.directory))} && {line}"], self.variables
        )

    def install(self, line: str) -> Figures:
        """With what it added to the disk, caches included."""
        before = footprint(self.directory)
        os.sync()
        figures = self.run(line)
        return figures | {
            key: value - before[key] for key, value in footprint(self.directory).items()
        }


def quick_commands(work: Path, entry: str) -> Results:
    account = Account(work / "account")
    account.run(f"{ENVKIT} create {entry} --prefix .")
    multiply(account.directory / "envkit/envs" / entry, account.directory / "crowded", 100)
    os.sync()
    lines = {
        "`import typer, rich.console`": f"{PYTHON} -c 'import typer, rich.console'",
        **{f"`envkit {each}`": f"{ENVKIT} {each}" for each in ("--help", "matrix", "list")},
        "`envkit list`, 100 environments": f"HOME=$PWD/crowded {ENVKIT} list",
        "Sourcing `activate`": f". envkit/envs/{entry}/activate",
        "`import tensorflow`": f". envkit/envs/{entry}/activate && python {rivals.IMPORT}",
        "`envkit doctor --quick`": f"{ENVKIT} doctor --quick",
    }
    for _ in range(QUICK_ROUNDS):
        yield from ((title, account.run(line)) for title, line in lines.items())
    shutil.rmtree(account.directory)


def multiply(real: Path, home: Path, count: int) -> None:
    """Each has its own record, and links to the real one's folders."""
    for number in range(count):
        record = structs.replace(read_record(real / PRIVATE), name=f"copy-{number}")
        for directory in (record.path / PRIVATE, home / ".local/state/envkit/envs" / record.name):
            write_record(directory, record)
        for path in (*real.iterdir(), *(real / PRIVATE).iterdir()):
            if not (link := record.path / path.relative_to(real)).exists():
                link.symlink_to(path)


def one_round(work: Path, entry: str) -> Results:
    create = f"{ENVKIT} create {entry} --prefix ."
    floor = f"PYTHONPATH={shlex.quote(os.getcwd())} {PYTHON} -m benchmarks.floor {entry} $PWD"
    turns = {
        "By hand": [rivals.by_hand(entry)],
        "pixi": [rivals.with_pixi(work / entry, name) for name in ("first", "second")],
        "Floor": [floor],
        "envkit `--slim`": [f"{create} --slim"],
        "envkit": [create, f"{create} --name second"],
    }
    for title, lines in turns.items():
        account = Account(work / "account")
        yield from zip((title, f"{title}, warm"), map(account.install, lines), strict=False)
        shutil.rmtree(account.directory)


def table(results: dict[str, list[Figures]]) -> Iterator[str]:
    yield "| | Wall, s | Range | CPU, s | Memory, MB | Disk, MB | Inodes |\n" + "|---" * 7 + "|"
    for title, runs in results.items():
        middle = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        digits, walls = 1 if "bytes" in middle else 3, [run["wall"] for run in runs]
        cells = [
            f"{middle['wall']:.{digits}f}",
            f"{min(walls):.{digits}f} to {max(walls):.{digits}f}",
        ]
        cells += [f"{middle['cpu']:.{digits}f}"]
        units = {"memory": 1e6, "bytes": 1e6, "inodes": 1}
        cells += [f"{middle[k] / u:,.0f}" if "bytes" in middle else "" for k, u in units.items()]
        yield f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=list(rivals.BY_HAND))
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3, help="0 for only the quick commands")
    told = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=told.work.absolute()) as temporary:
        work = Path(temporary)
        for entry in told.entries:
            lock, locker = stored_lock(load_matrix().candidates(entry)[0]), Account(work / "locker")
            assert lock
            rivals.lock_with_pixi(lock, work / entry, locker.variables)
            shutil.rmtree(locker.directory)
            results: dict[str, list[Figures]] = defaultdict(list)
            rounds = (one_round(work, entry) for _ in range(told.rounds))
            for title, figures in chain(*rounds, quick_commands(work, entry)):
                results[title].append(figures)
                print(f"{entry}, {title}: {figures['wall']:.2f} s", file=sys.stderr)
            print(f"### {entry}\n", *table(results), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
