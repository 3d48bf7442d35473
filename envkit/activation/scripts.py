"""Write the static scripts of an environment."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from envkit.activation.gpu_guard import GUARD, write_guard
from envkit.activation.modulefile import MODULEFILE, modulefile_text
from envkit.activation.shells import CSH, FISH, POSIX
from envkit.activation.variables import LEASE_HELPER, MODULE_HELPER, activation_of
from envkit.envs.kinds import site_packages_of
from envkit.envs.record import EnvRecord
from envkit.sites.schedulers import BATCH_SCHEDULERS, UNSUPPORTED_JOB_ID_VARIABLES
from envkit.system.files import link_relatively, write_new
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
    activation = activation_of(record, build)
    for shell in (POSIX, CSH, FISH):
        write_new(build / shell.script, shell.activate(activation, build))
        # A venv's own script would start a job without CUDA, and so on the CPU.
        link_relatively(build / "bin" / shell.script, build / shell.script)
    write_new(build / LEASE_HELPER, _lease_helper(record, build), executable=True)
    if record.kind != "target":
        write_new(site_packages_of(record, build) / _PIN_FILE, _PIN)
    write_new(build / "deactivate.csh", CSH.template("undo"))
    libraries = POSIX.quote(":".join(library_directories()))
    command = POSIX.template(
        "envkit", python=POSIX.quote(sys.executable), libraries=libraries, guard=purge_guard()
    )
    write_new(build / "bin/envkit", command, executable=True)
    if record.modules:
        helper = POSIX.template(
            "modules",
            wanted=POSIX.quote(" ".join(record.modules.loaded)),
            program=POSIX.quote(record.modules.command),
            directories=shlex.join(record.modules.directories),
        )
        write_new(build / MODULE_HELPER, helper, executable=True)
    if record.kind == "conda":
        # conda sets these two itself, and puts them back itself.
        hook = replace(
            activation,
            variables={k: v for k, v in activation.variables.items() if k != "CONDA_PREFIX"},
            paths={k: v for k, v in activation.paths.items() if k != "PATH"},
        )
        for shell in (POSIX, CSH, FISH):
            name = f"envkit.{shell.suffix}"
            write_new(build / "etc/conda/activate.d" / name, shell.enter(hook))
            write_new(build / "etc/conda/deactivate.d" / name, shell.template("undo"))
    write_new(build / MODULEFILE, modulefile_text(record))
    if record.shared:
        write_new(build / record.compat_marker, "")
    write_guard(record.entry, build / GUARD)


def is_pinned(build: Path) -> bool:
    """Tell whether a build's scripts keep a job on it. An earlier envkit's follow the link."""
    try:
        return b"ENVKIT_BUILD" in (build / POSIX.script).read_bytes()
    except OSError:
        return True


def _lease_helper(record: EnvRecord, build: Path) -> str:
    tests = [f'[ -z "${{{name}-}}" ] || job=other,' for name in UNSUPPORTED_JOB_ID_VARIABLES]
    for scheduler in reversed(BATCH_SCHEDULERS):
        variables = scheduler.variables
        cluster = f"${{{variables.cluster}-}}" if variables.cluster else ""
        tests.append(f'[ -z "${{{variables.job_id}-}}" ] || job="{scheduler.name},{cluster}"')
    leases = POSIX.quote(str(record.layout.leases(build)))
    return POSIX.template("lease", leases=leases, schedulers="\n".join(tests))
