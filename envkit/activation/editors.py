"""Serve a program that starts an environment's Python by its path, as editors do."""

import shlex
from pathlib import Path

from envkit.activation.variables import XDG_CACHES, Activation
from envkit.envs.record import EnvRecord

WRAPPER = "bin/python-activated"
_VARIABLES_FILE = "_envkit_variables.pth"
_CACHES = ("PIP_CACHE_DIR", "UV_CACHE_DIR", "CUDA_CACHE_PATH", "CUDA_CACHE_MAXSIZE")
_SET_VARIABLES = """\
# Written by envkit: without activation, use the caches and constraints that jobs have.
if "ENVKIT_BUILD" not in os.environ:
    moved = os.environ.get("XDG_CACHE_HOME") or os.devnull
    for name, value in {variables!a}.items():
        if not os.path.isdir(os.path.join(moved, {xdg!a}.get(name, os.devnull))):
            os.environ.setdefault(name, value)
    for directory in {private!a}:
        try:
            os.makedirs(directory, exist_ok=True)
            os.chmod(directory, 0o700)
        except OSError:
            pass
"""
_WRAPPER = """\
#!/bin/bash
# Written by envkit: this environment's Python, activated. An editor's own PYTHONPATH is kept.
_envkit_given=${{PYTHONPATH-}}
# shellcheck source=/dev/null
. {activate} >&2 || exit
[ -z "$_envkit_given" ] || export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$_envkit_given"
exec python "$@"
"""


def wrapper_text(build: Path) -> str:
    """Render the program that activates an environment, and then starts its Python."""
    return _WRAPPER.format(activate=shlex.quote(str(build / "activate")))


def variables_file(record: EnvRecord, activation: Activation) -> dict[str, str]:
    """Return the start-up file that sets what a process still can, by its name, if there is one."""
    files = {}
    # Python reads no such file from a `pip -t` directory. A shared build's Python serves layers.
    if record.kind != "target" and not record.shared:
        caches = {name: value for name, value in activation.variables.items() if name in _CACHES}
        code = _SET_VARIABLES.format(
            variables=activation.defaults | activation.flags | caches,
            xdg=XDG_CACHES,
            private=activation.private_directories,
        )
        line = f"import os; exec({code!a}, {{'os': os}})\n"
        files[_VARIABLES_FILE] = line
    return files
