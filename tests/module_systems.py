"""Fixtures: real Lmod and Environment Modules, over trees of modulefiles that tests write."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from support import in_full_run, unavailable

PROGRAMS = {
    "LMOD_CMD": ["usr/share/lmod/lmod/libexec/lmod"],
    "MODULES_CMD": [
        "opt/environment-modules/usr/lib/*/modulecmd.tcl",
        "usr/lib/*/modulecmd.tcl",
        "usr/share/Modules/libexec/modulecmd.tcl",
    ],
}


@dataclass
class ModuleSystem:
    variable: str
    program: Path

    @property
    def is_lmod(self):
        return self.variable == "LMOD_CMD"

    @property
    def function(self):
        """Defines `module` in a POSIX shell, as a login would."""
        return f'module() {{ eval "$({self.program} sh "$@")"; }}\n'

    def variables(self, tree):
        return {self.variable: self.program, "MODULEPATH": tree}


def find_module_system(variable):
    found = [path for pattern in PROGRAMS[variable] for path in Path("/").glob(pattern)]
    if not found:
        unavailable(
            f"{'Lmod' if variable == 'LMOD_CMD' else 'Environment Modules'} is not installed"
        )
    return ModuleSystem(variable, found[0])


def write_module(tree, name, *lines):
    (tree / name).parent.mkdir(parents=True, exist_ok=True)
    (tree / name).write_text("\n".join(["#%Module", *lines, ""]))


@pytest.fixture(params=list(PROGRAMS), ids=["lmod", "environment-modules"])
def module_system(request):
    return find_module_system(request.param)


with_lmod_in_ci = pytest.mark.parametrize(
    "module_system", ["LMOD_CMD", *in_full_run("MODULES_CMD")], indirect=True
)
"""Marks a test that Environment Modules repeats only in the full run."""
