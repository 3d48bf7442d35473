"""Write the static scripts of an environment."""

import contextlib
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from envkit.activation.editors import WRAPPER, variables_file, wrapper_text
from envkit.activation.gpu_guard import GUARD, write_guard
from envkit.activation.modulefile import MODULEFILE, modulefile_text
from envkit.activation.shells import CSH, FISH, POSIX
from envkit.activation.variables import LEASE_HELPER, MODULE_HELPER, activation_of
from envkit.compat.platforms import host_platform, other_machine
from envkit.envs.kinds import site_packages_of
from envkit.envs.manifest import read_manifest, record_rewritten
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import digest_of_file
from envkit.sites.schedulers import BATCH_SCHEDULERS, UNSUPPORTED_JOB_ID_VARIABLES
from envkit.system.files import is_mine, link_relatively, write_new
from envkit.system.own_python import library_directories, purge_guard

# `conda activate`, an editor or a script may start Python through the environment's link.
_PIN_FILE = "_envkit_pin.pth"
_PIN = ("import os, sys; exec({!r}, {{'os': os, 'sys': sys}})\n").format("""\
# Written by envkit: keep this process on its build when the environment is updated.
link, build = sys.prefix, os.path.realpath(sys.prefix)
def pinned(path):
    return build + path[len(link):] if (path + "/").startswith(link + "/") else path
if os.path.islink(link):
    sys.path[:] = map(pinned, sys.path)
    sys.executable, sys.prefix, sys.exec_prefix = pinned(sys.executable), build, build
    for module in list(sys.modules.values()):
        if isinstance(getattr(module, "__path__", None), list):
            module.__path__[:] = map(pinned, module.__path__)
""")


def write_scripts(record: EnvRecord, build: Path) -> None:
    """Write a build's activation scripts, conda hooks, modulefile, `envkit` and GPU guard."""
    _write(_activation_files(record, build), build)
    for shell in (POSIX, CSH, FISH):
        # A venv's own script would start a job without CUDA, and so on the CPU.
        link_relatively(build / "bin" / shell.script, build / shell.script)
    libraries = POSIX.quote(":".join(library_directories()))
    command = POSIX.template(
        "envkit",
        python=POSIX.quote(sys.executable),
        libraries=libraries,
        guard=purge_guard(),
        other=other_machine(host_platform()),
    )
    write_new(build / "bin/envkit", command, executable=True)
    if record.shared:
        write_new(build / record.compat_marker, "")
    write_guard(record.entry, build / GUARD)


def write_start_up_files(record: EnvRecord, build: Path, site_packages: Path) -> None:
    """Write what a packed build's Python reads as it starts, into the tree of its image."""
    for name, text in variables_file(record, activation_of(record, build)).items():
        write_new(site_packages / name, text)


def pin_earlier_build(record: EnvRecord) -> None:
    """Renew the scripts of an earlier envkit's build, so that jobs that start from now keep it.

    They stay as they are if one was edited, or if they cannot be written. A shared build's pin
    jobs already.
    """
    build = record.layout.build_of(record.name)
    if build is None or is_pinned(build) or record.shared or not is_mine(build):
        return
    manifest = read_manifest(build)
    if manifest is None:
        return
    files = _activation_files(record, build)
    with contextlib.suppress(OSError):
        for file, text in files.items():
            if file.exists() and file.read_bytes() != os.fsencode(text):
                recorded = manifest.files.get(str(file.relative_to(build)))
                if digest_of_file(str(file)) != recorded:
                    return
        _write(files, build)
        record_rewritten(build, files)


def is_pinned(build: Path) -> bool:
    """Tell whether a build's scripts keep a job on it. An earlier envkit's follow the link."""
    try:
        return b"ENVKIT_BUILD" in (build / POSIX.script).read_bytes()
    except OSError:
        return True


def _activation_files(record: EnvRecord, build: Path) -> dict[Path, str]:
    """Return the text of each file that takes part in activation, helpers before their callers."""
    activation = activation_of(record, build)
    files = {
        build / LEASE_HELPER: _lease_helper(record, build),
        build / "deactivate.csh": CSH.template("undo"),
    }
    if not record.packed:
        start_up = variables_file(record, activation)
        if record.kind != "target":
            start_up[_PIN_FILE] = _PIN
        files |= {site_packages_of(record, build) / name: text for name, text in start_up.items()}
    files[build / WRAPPER] = wrapper_text(build)
    if record.modules:
        files[build / MODULE_HELPER] = POSIX.template(
            "modules",
            wanted=POSIX.quote(" ".join(record.modules.loaded)),
            program=POSIX.quote(record.modules.command),
            directories=shlex.join(record.modules.directories),
        )
    if record.kind == "conda" and not record.packed:
        # conda sets these two itself, and puts them back itself.
        hook = replace(
            activation,
            variables={k: v for k, v in activation.variables.items() if k != "CONDA_PREFIX"},
            paths={k: v for k, v in activation.paths.items() if k != "PATH"},
        )
        for shell in (POSIX, CSH, FISH):
            name = f"envkit.{shell.suffix}"
            files[build / "etc/conda/activate.d" / name] = shell.enter(hook)
            files[build / "etc/conda/deactivate.d" / name] = shell.template("undo")
    files[build / MODULEFILE] = modulefile_text(record)
    for shell in (CSH, FISH, POSIX):
        files[build / shell.script] = shell.activate(activation, build)
    return files


def _write(files: dict[Path, str], build: Path) -> None:
    for file, text in files.items():
        is_program = file in (build / LEASE_HELPER, build / MODULE_HELPER, build / WRAPPER)
        write_new(file, text, executable=is_program)


def _lease_helper(record: EnvRecord, build: Path) -> str:
    tests = [f'[ -z "${{{name}-}}" ] || job=other,' for name in UNSUPPORTED_JOB_ID_VARIABLES]
    for scheduler in reversed(BATCH_SCHEDULERS):
        variables = scheduler.variables
        cluster = f"${{{variables.cluster}-}}" if variables.cluster else ""
        tests.append(f'[ -z "${{{variables.job_id}-}}" ] || job="{scheduler.name},{cluster}"')
    leases = POSIX.quote(str(record.layout.leases(build)))
    return POSIX.template("lease", leases=leases, schedulers="\n".join(tests))
