"""Install the pinned Python: python -m envkit.onboarding.bootstrap WORK DESTINATION

It is left in WORK/python, and runs once the caller has renamed that to DESTINATION.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any, Dict, List

from envkit.onboarding.bootstrap import FetchError
from envkit.onboarding.bootstrap.download import Channel
from envkit.onboarding.bootstrap.settings import read_condarc

PINS = Path(__file__).with_name("python.json")
OWN_PYTHON = "Load a Python 3.11 or later (`module avail python`), or set ENVKIT_PYTHON to one."


def pins_for_this_machine() -> Dict[str, Any]:
    document = json.loads(PINS.read_text(encoding="utf-8"))
    machine = os.uname().machine
    pins: Dict[str, Any] = document["machines"].get(machine, {})
    if sys.platform != "linux" or not pins:
        raise FetchError(f"envkit has no Python to fetch for {sys.platform} {machine}.", OWN_PYTHON)
    if _glibc() < [int(part) for part in pins["glibc"].split(".")]:
        raise FetchError(f"envkit needs glibc {pins['glibc']} or later.", "Use a newer node.")
    return pins


def _glibc() -> List[int]:
    try:
        version = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (OSError, ValueError):
        return []
    return [int(part) for part in version.rpartition(" ")[2].split(".") if part.isdigit()]


def fetch(work: Path, destination: Path) -> None:
    pins, channel = pins_for_this_machine(), Channel(read_condarc())
    files = [pins["micromamba"], *pins["packages"]]
    megabytes = sum(file["size"] for file in files) // 10**6
    print(f"Fetching Python {pins['python']} ({megabytes} MB) into {destination}", file=sys.stderr)
    for file in files:
        target = work / "downloads" / file["path"]
        target.parent.mkdir(parents=True, exist_ok=True)
        channel.download(file["path"], file["sha256"], target)
    archive, *packages = (work / "downloads" / file["path"] for file in files)
    # Old Pythons cannot unpack .conda files, and conda packages need their prefix patched in.
    micromamba = work / "micromamba"
    with tarfile.open(archive) as members, micromamba.open("wb") as program:
        member = members.extractfile("bin/micromamba")
        assert member
        shutil.copyfileobj(member, program)
    micromamba.chmod(0o700)
    _install(micromamba, packages, work, destination)
    _finish(work / "python")


def _install(micromamba: Path, packages: List[Path], work: Path, destination: Path) -> None:
    listing = "".join(f"{package.as_uri()}\n" for package in packages)
    (work / "explicit.txt").write_text(f"@EXPLICIT\n{listing}", encoding="utf-8")
    command = [str(micromamba), "create", "--yes", "--offline", "--no-rc", "--no-pyc"]
    command += ["--file", "explicit.txt", "--prefix", str(work / "python")]
    command += ["--relocate-prefix", str(destination), "--always-copy"]
    variables = {
        "PATH": os.defpath,
        # It would register the prefix in the user's home.
        "HOME": str(work),
        "TMPDIR": str(work),
        "MAMBA_ROOT_PREFIX": str(work / "mamba"),
        # Some file systems have no locks, and login nodes cap threads.
        "MAMBA_USE_LOCKFILES": "false",
        "MAMBA_EXTRACT_THREADS": "2",
        "MALLOC_ARENA_MAX": "2",
    }
    done = subprocess.run(
        command, env=variables, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        detail = "\n".join(done.stdout.decode(errors="replace").strip().splitlines()[-8:])
        raise FetchError(
            f"micromamba could not unpack Python (status {done.returncode}).\n{detail}",
            f"Check that your quota in {destination.parent} has room.",
        )


def _finish(prefix: Path) -> None:
    """Drop what envkit never reads, and date the rest: a purge would go by the build dates."""
    for unused in [prefix / "include", prefix / "share/man", *prefix.rglob("__pycache__")]:
        shutil.rmtree(unused, ignore_errors=True)
    for path in prefix.rglob("*"):
        os.utime(path, follow_symlinks=False)


def main() -> int:
    # As an exception, this stops micromamba too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    work, destination = map(Path, sys.argv[1:])
    try:
        fetch(work, destination)
    except FetchError as error:
        print(error, file=sys.stderr)
    except tarfile.TarError:
        print(FetchError(f"{sys.executable} cannot read bzip2.", OWN_PYTHON), file=sys.stderr)
    except OSError as error:
        message = f"Cannot install Python in {destination.parent}: {error.strerror}."
        hint = "Check that your quota there has room, and that programs may run from it."
        print(FetchError(message, hint), file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
