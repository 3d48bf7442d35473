"""Write the static scripts of an environment."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from envkit.activation.gpu_guard import GUARD, write_guard
from envkit.activation.modulefile import MODULEFILE, modulefile_text
from envkit.activation.shells import CSH, FISH, POSIX
from envkit.activation.variables import MODULE_HELPER, activation_of
from envkit.envs.record import EnvRecord
from envkit.system.files import link_relatively, write_new
from envkit.system.own_python import library_directories, purge_guard


def write_scripts(record: EnvRecord, build: Path) -> None:
    """Write a build's activation scripts, conda hooks, modulefile, `envkit` and GPU guard."""
    activation = activation_of(record, record.path)
    for shell in (POSIX, CSH, FISH):
        write_new(build / shell.script, shell.activate(activation, record.path))
        # A venv's own script would start a job without CUDA, and so on the CPU.
        link_relatively(build / "bin" / shell.script, build / shell.script)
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
