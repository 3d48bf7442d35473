"""Read the facts of releases' wheels for linux-aarch64, and print their `arm` lines."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envkit.binaries.library import read_library
from envkit.binaries.readers import read_build
from envkit.builder.installers import Installer
from envkit.cli.progress import Lines
from envkit.compat.entry import Entry
from envkit.compat.matrix import load_matrix
from envkit.compat.matrix_file import ArmWheels, on_arm
from envkit.locks.resolve import resolve
from envkit.registries.workspace import Workspace

# No Arm GPU node has an older one, and NVIDIA's wheels for Arm need it.
GLIBC = "2.28"


def print_lines(entry_names: Sequence[str], work: Path) -> None:
    """Print the line for each GPU entry's release, to be put into its matrix file."""
    with tempfile.TemporaryDirectory(dir=work) as cache:
        for name in entry_names:
            with tempfile.TemporaryDirectory(dir=work) as temporary:
                workspace = Workspace(Path(cache), Path(temporary))
                line = _line_for(load_matrix().candidates(name)[-1], workspace)
            print(f"{name}: {line}", flush=True)


def _line_for(model: Entry, workspace: Workspace) -> str:
    assert model.code
    entry = on_arm(model, ArmWheels(glibc=GLIBC, native=model.code.native))
    lock, target = resolve(entry, workspace, base=None), workspace.temporary / "wheels"
    telling = [p for p in lock.pypi if p.name.startswith((entry.package, "nvidia-cudnn-cu"))]
    options = ["--python", sys.executable, "--python-version", entry.python, f"--target={target}"]
    Installer(workspace, Lines(), False, entry).wheels(lock, telling, options, target)
    facts = read_build(entry.framework.short, target, entry.package, entry.version)
    if facts is None or not facts.native:
        return "no build for GPUs"
    libraries = map(read_library, target.glob("nvidia/cudnn/lib/libcudnn*.so.*"))
    cudnn = set.intersection(*(set(each.native) for each in libraries if each.native))
    line = f"native = {list(facts.native)}, ptx = {list(facts.ptx)}, cudnn_native = {sorted(cudnn)}"
    unlisted = set(facts.sonames) - set(entry.libraries)
    remark = f"  # It also opens {', '.join(sorted(unlisted))}" if unlisted else ""
    return f'arm = {{ glibc = "{GLIBC}", {line} }}{remark}'
