"""Gather an environment's CUDA files, as links, in the layout of a CUDA toolkit.

Only this folder goes on LD_LIBRARY_PATH. Conda's `lib` there would put its own OpenSSL, ncurses
and libstdc++ under ssh, git, vim and the scheduler's commands.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from envkit.envs.layout import PRIVATE
from envkit.system.files import link_relatively, point_link

PTXAS = "bin/ptxas"
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def cuda_home(root: Path) -> Path:
    return root / PRIVATE / "cuda"


def gather_cuda(
    root: Path, site_packages: Path, conda_records: Sequence[Path], from_modules: Mapping[str, Path]
) -> None:
    """`conda_records` are the conda-meta files of the packages that supply CUDA."""
    from_conda = [
        record.parent.parent / file
        for record in conda_records
        for file in json.loads(record.read_bytes())["files"]
        if Path(file).parent == Path("lib")
    ]
    wheels = site_packages / "nvidia"
    # cuSPARSELt's first wheels have a folder of their own.
    from_wheels = [*site_packages.glob("cusparselt/lib/*")]
    from_wheels += [*wheels.glob("*/lib/*"), *wheels.glob("*/bin/*"), *wheels.glob("*/nvvm/*/*.bc")]
    # The toolkit comes last and wins: its libdevice is the one that the framework was built for.
    links = {place: file for file in (*from_wheels, *from_conda) if (place := _place_of(file))}
    for place, file in links.items():
        link_relatively(cuda_home(root) / place, file)
    for place, file in from_modules.items():
        point_link(cuda_home(root) / place, file)
    if PTXAS in links | dict(from_modules):
        # Some of TensorFlow's callers ignore XLA_FLAGS and search PATH.
        link_relatively(root / PTXAS, cuda_home(root) / PTXAS)


def _place_of(file: Path) -> str | None:
    if ".so" in file.suffixes:
        return f"lib64/{file.name}"
    return next((place for place in (PTXAS, LIBDEVICE) if Path(place).name == file.name), None)
