"""Pin the Python that the launcher fetches: python -m maintenance.python_pins"""

import json
import sys
import tempfile
from pathlib import Path

from envkit.compat.platforms import MACHINES, Platform
from envkit.errors import EnvkitError
from envkit.registries.conda import run_conda
from envkit.registries.workspace import Workspace, failure
from envkit.system.probe import Event

PINS = Path(__file__).resolve().parent.parent / "envkit/onboarding/bootstrap/python.json"
FORMAT_VERSION = 1
PYTHON = "3.12"
GLIBC = "2.17"
# It must come as a .tar.bz2, which Python 3.6 can unpack.
MICROMAMBA = "2.9.0"
# envkit needs no GUI, line editing, linker or time zones, which are thousands of files.
EXCLUDED = {
    "ld_impl_linux-64",
    "ld_impl_linux-aarch64",
    "ncurses",
    "pip",
    "readline",
    "tk",
    "tzdata",
}


def solve(spec: str, platform: Platform, workspace: Workspace) -> dict[str, Event]:
    """Solve a conda spec for the oldest supported glibc, and return its packages by name."""
    solved: list[Event] = []
    request = {"action": "solve", "specs": [spec], "glibc": GLIBC, "platform": platform}
    outcome = run_conda(workspace, request, solved.append)
    if outcome.status:
        raise failure(f"Cannot solve {spec}.", outcome, "Choose another version.")
    return {package["name"]: package for package in solved}


def needed_by_python(packages: dict[str, Event]) -> list[Event]:
    """List Python and its transitive dependencies, without `EXCLUDED`."""
    names = ["python"]
    for name in names:
        depends = {spec.split()[0] for spec in packages[name]["depends"]}
        names += (depends & packages.keys()) - EXCLUDED - set(names)
    return [packages[name] for name in sorted(names)]


def pin(package: Event) -> dict[str, object]:
    """Describe a package's file as the launcher reads it."""
    path = f"{package['subdir']}/{package['file']}"
    return {"path": path, "sha256": package["sha256"], "size": package["size"]}


def pins_for(platform: Platform, workspace: Workspace) -> dict[str, object]:
    """Solve Python and micromamba for a platform."""
    packages = solve(f"python {PYTHON}.* *_cpython", platform, workspace)
    micromamba = solve(f"micromamba =={MICROMAMBA}", platform, workspace)["micromamba"]
    if not micromamba["file"].endswith(".tar.bz2"):
        message = f"Python 3.6 cannot unpack {micromamba['file']}."
        raise EnvkitError(message, "Set MICROMAMBA to a version that comes as a .tar.bz2.")
    return {
        "python": packages["python"]["version"],
        "glibc": GLIBC,
        "micromamba": pin(micromamba),
        "packages": [pin(package) for package in needed_by_python(packages)],
    }


def write_pins(work: Path) -> None:
    """Write the launcher's python.json."""
    machines = {name: pins_for(each, Workspace(work, work)) for each, name in MACHINES.items()}
    document = {"version": FORMAT_VERSION, "machines": machines}
    PINS.write_text(f"{json.dumps(document, indent=2)}\n", encoding="utf-8")


def main() -> int:
    """Write the pins, and return the exit status."""
    try:
        with tempfile.TemporaryDirectory() as work:
            write_pins(Path(work))
    except EnvkitError as error:
        print(error.message, error.detail, error.hint, sep="\n", file=sys.stderr)
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main())
