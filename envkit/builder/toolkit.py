"""Lay out nvcc, headers and libraries as the CUDA toolkit that extensions' builds expect."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.gpus import capability_text
from envkit.compat.platforms import ARM, host_platform
from envkit.compat.toolchain import cuda_major
from envkit.compat.versions import series
from envkit.system.files import link_relatively, write_new

# NVIDIA's name for Arm servers is their standard's.
_TARGET = "targets/sbsa-linux" if host_platform() == ARM else "targets/x86_64-linux"
_NVCC = '#!/bin/sh\nexec {nvcc} "$@"\n'
_NVCC_FOR_CUDA_11 = """\
#!/bin/sh
# Written by envkit. Builds compare the release below with their framework's CUDA.
case ${{1-}} in -V | --version)
    echo "nvcc: CUDA 12.0's front end, with CUDA 11's assembler, headers and runtime"
    echo "Cuda compilation tools, release {cuda}, V{cuda}.0"
    exit ;;
esac
toolkit={toolkit} conda={conda}
PATH=$toolkit/bin:$conda/nvvm/bin:$conda/bin:$PATH
exec "$conda/bin/nvcc" --dont-use-profile --libdevice-directory "$conda/nvvm/libdevice" \\
    -cudart shared -cudadevrt none -I"$toolkit/include" -L"$toolkit/lib64" "$@"
"""
# Code that CUDA 11's ptxas assembles runs on CUDA 11's drivers. It refuses what 7.8 lacks.
_PTXAS_FOR_CUDA_11 = """\
#!/bin/sh
# Written by envkit: assemble the front end's PTX 8.0 as PTX 7.8.
for argument; do
    case $argument in *.ptx) [ ! -f "$argument" ] ||
        sed -i 's/^\\.version 8\\.0$/.version 7.8/' "$argument" ;;
    esac
done
exec {ptxas} "$@"
"""


def make_toolkit(toolkit: Path, entry: Entry, conda: Path, site_packages: Sequence[Path]) -> None:
    """Make a directory for CUDA_HOME, of links to the conda prefix and to NVIDIA's wheels."""
    assert entry.stack

    def in_wheels(pattern: str) -> list[Path]:
        return [file for each in site_packages for file in each.glob(f"nvidia/*/{pattern}")]

    # The later wins: nvcc's own headers are the ones that its generated code needs.
    headers = [*in_wheels("include/*"), *(conda / _TARGET).glob("include/*")]
    links = {f"include/{file.name}": file for file in headers if file.suffix != ".py"}
    # To link against are the very libraries that the framework loads.
    libraries = [*(conda / _TARGET).glob("lib/*"), *in_wheels("lib/*.so*")]
    libraries += [
        conda / "lib" / name for name in entry.libraries if (conda / "lib" / name).exists()
    ]
    for file in libraries:
        links[f"lib64/{file.name}"] = links["lib64/" + re.sub(r"\.so\..*", ".so", file.name)] = file
    links["nvvm"] = conda / "nvvm"
    for place, file in links.items():
        link_relatively(toolkit / place, file)
    if cuda_major(entry) == 11:
        nvcc = _NVCC_FOR_CUDA_11.format(
            cuda=series(entry.stack.cuda), toolkit=_quote(toolkit), conda=_quote(conda)
        )
        ptxas = _PTXAS_FOR_CUDA_11.format(ptxas=_quote(in_wheels("bin/ptxas")[-1]))
        write_new(toolkit / "bin/ptxas", ptxas, executable=True)
    else:
        # Through a link, nvcc would not find its own parts.
        nvcc = _NVCC.format(nvcc=_quote(conda / "bin/nvcc"))
    write_new(toolkit / "bin/nvcc", nvcc, executable=True)


def toolkit_variables(toolkit: Path, architectures: Sequence[int]) -> dict[str, str]:
    """Return what makes a build use a toolkit, and compile for GPUs that this node may lack."""
    return {
        "CUDA_HOME": str(toolkit),
        "CUDACXX": str(toolkit / "bin/nvcc"),
        "CUDAARCHS": ";".join(map(str, architectures)),
        "TORCH_CUDA_ARCH_LIST": ";".join(map(capability_text, architectures)),
        # Without it, torchvision, mmcv and their like build for the CPU where they see no GPU.
        "FORCE_CUDA": "1",
    }


def _quote(path: Path) -> str:
    return shlex.quote(os.fspath(path))
