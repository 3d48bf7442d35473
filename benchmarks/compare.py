"""Measure envkit beside the alternatives, in turns, and print Markdown tables of the medians.

python -m benchmarks.compare --work DIRECTORY    (needs micromamba and pixi on PATH, and 20 GB)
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

from benchmarks import alternatives
from benchmarks.measuring import Figures, disk_usage, measure
from envkit.compat.matrix import load_matrix
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import read_record, write_record
from envkit.locks.lock import stored_lock

ENVKIT = shlex.quote(str(Path(sys.executable).with_name("envkit")))
PYTHON = shlex.quote(sys.executable)
QUICK_ROUNDS = 21
Results = Iterator[tuple[str, Figures]]


class Account:
    """Provide an empty home and working directory, so that every cache starts cold."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        (directory / "home").mkdir(parents=True)
        # With PYTHONDONTWRITEBYTECODE, the tools that compile nothing would do so at each import.
        unwanted = ("XDG_", "MAMBA_", "ENVKIT_", "PIP_CACHE", "UV_CACHE", "SCRATCH", "PYTHON")
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(unwanted)
        }
        self.variables |= {"HOME": str(directory / "home"), "PIXI_TLS_ROOT_CERTS": "system"}

    def run(self, line: str) -> Figures:
        """Run a shell command in the account, and measure it."""
        return measure(
            ["sh", "-c", f"cd {shlex.quote(str(self.directory))} && {line}"], self.variables
        )

    def install(self, line: str) -> Figures:
        """Measure a shell command, and what it added to the disk, caches included."""
        before = disk_usage(self.directory)
        os.sync()
        figures = self.run(line)
        return figures | {
            key: value - before[key] for key, value in disk_usage(self.directory).items()
        }


def measure_quick_commands(work: Path, entry_name: str) -> Results:
    """Time the commands that should answer at once, beside their baselines."""
    account = Account(work / "account")
    account.run(f"{ENVKIT} create {entry_name} --prefix .")
    clone_environment(
        account.directory / "envkit/envs" / entry_name, account.directory / "crowded", 100
    )
    os.sync()
    activate = f". envkit/envs/{entry_name}/activate"
    lines = {
        "`import typer, rich.console`": f"{PYTHON} -c 'import typer, rich.console'",
        **{f"`envkit {each}`": f"{ENVKIT} {each}" for each in ("--help", "matrix", "list")},
        "`envkit list`, 100 environments": f"HOME=$PWD/crowded {ENVKIT} list",
        "Sourcing `activate`": activate,
        "`import tensorflow`": f"{activate} && python {alternatives.IMPORT}",
        "`envkit doctor --quick`": f"{ENVKIT} doctor --quick",
    }
    for _ in range(QUICK_ROUNDS):
        yield from ((title, account.run(line)) for title, line in lines.items())
    shutil.rmtree(account.directory)


def clone_environment(real: Path, home: Path, count: int) -> None:
    """Register `count` copies of an environment, each with its own record and linked files."""
    for number in range(count):
        record = structs.replace(read_record(real / PRIVATE), name=f"copy-{number}")
        for directory in (record.path / PRIVATE, home / ".local/state/envkit/envs" / record.name):
            write_record(directory, record)
        for path in (*real.iterdir(), *(real / PRIVATE).iterdir()):
            if not (link := record.path / path.relative_to(real)).exists():
                link.symlink_to(path)


def measure_installs(work: Path, entry_name: str) -> Results:
    """Install an entry once in each way, each in a new account."""
    create = f"{ENVKIT} create {entry_name} --prefix ."
    floor = f"PYTHONPATH={shlex.quote(os.getcwd())} {PYTHON} -m benchmarks.floor {entry_name} $PWD"
    commands = {
        "By hand": [alternatives.manual_command(entry_name)],
        "pixi": [
            alternatives.pixi_command(work / entry_name, name) for name in ("first", "second")
        ],
        "Floor": [floor],
        "envkit `--slim`": [f"{create} --slim"],
        "envkit": [create, f"{create} --name second"],
    }
    for title, lines in commands.items():
        account = Account(work / "account")
        yield from zip((title, f"{title}, warm"), map(account.install, lines), strict=False)
        shutil.rmtree(account.directory)


def table_lines(results: dict[str, list[Figures]]) -> Iterator[str]:
    """Format the medians as a Markdown table."""
    yield "| | Wall, s | Range | CPU, s | Memory, MB | Disk, MB | Inodes |\n" + "|---" * 7 + "|"
    for title, runs in results.items():
        median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        is_install = "bytes" in median
        digits = 1 if is_install else 3
        walls = [run["wall"] for run in runs]
        cells = [
            f"{median['wall']:.{digits}f}",
            f"{min(walls):.{digits}f} to {max(walls):.{digits}f}",
            f"{median['cpu']:.{digits}f}",
        ]
        units = {"memory": 1e6, "bytes": 1e6, "inodes": 1}
        if is_install:
            cells += [f"{median[key] / unit:,.0f}" for key, unit in units.items()]
        else:
            cells += ["" for _ in units]
        yield f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    """Run the benchmarks, and print a table for each entry."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "entries",
        nargs="*",
        default=list(alternatives.MANUAL_INSTALLS),
        help="the entries to measure; default: all that can be compared",
    )
    parser.add_argument("--work", type=Path, required=True, help="the directory to build in")
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="how often to repeat each install, or 0 for none; default: 3",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work.absolute()) as temporary:
        work = Path(temporary)
        for entry_name in arguments.entries:
            lock = stored_lock(load_matrix().candidates(entry_name)[0])
            locker = Account(work / "locker")
            assert lock
            alternatives.lock_with_pixi(lock, work / entry_name, locker.variables)
            shutil.rmtree(locker.directory)
            results: dict[str, list[Figures]] = defaultdict(list)
            rounds = (measure_installs(work, entry_name) for _ in range(arguments.rounds))
            for title, figures in chain(*rounds, measure_quick_commands(work, entry_name)):
                results[title].append(figures)
                print(f"{entry_name}, {title}: {figures['wall']:.2f} s", file=sys.stderr)
            print(f"### {entry_name}\n", *table_lines(results), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
