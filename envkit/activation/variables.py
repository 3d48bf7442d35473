"""What entering an environment changes: one value, which each shell's script is rendered from."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from envkit.compat.packages import ecosystem_of
from envkit.envs.cuda_home import cuda_home
from envkit.envs.kinds import KINDS
from envkit.envs.prefix import CONSTRAINTS, DASK_DIRECTORY, PRIVATE
from envkit.envs.record import EnvRecord
from envkit.locks.requests import name_of

# The driver's maximum. Its default is too small for the kernels that it compiles from PTX.
CUDA_CACHE_BYTES = 4 * 1024**3
MODULE_HELPER = f"{PRIVATE}/modules"
SHARED_BUILD = "\0"
"""In a value, stands for the build that a shared environment links to at activation."""


@dataclass(frozen=True)
class Share:
    link: str
    mark: str
    refusal: str
    """What to say if the build lacks the mark."""


@dataclass(frozen=True)
class Activation:
    name: str
    variables: dict[str, str | None]
    """None removes the variable."""
    paths: dict[str, str]
    """What to put first on each search path. The rest stays, the driver's folders too."""
    flags: dict[str, str]
    """Text to append to a variable, after the user's own."""
    directories: tuple[str, ...]
    """Made again if a purge took them."""
    keras: str
    """KERAS_HOME, unless ~/.keras is a link to somewhere else."""
    module_helper: str | None = None
    """The script that loads the environment's modules, before any other change."""
    share: Share | None = None
    defaults: dict[str, str] = field(default_factory=dict)
    """Variables to set unless the user has."""


def activation_of(record: EnvRecord, root: Path) -> Activation:
    """`root` is the environment's link, or its build while there is no link yet."""
    cache, source = record.layout.cache, record.base or record
    # Where its Python and CUDA are.
    place = record.base.path if record.base else root
    home = Path(SHARED_BUILD) if source.shared else place
    caches = {"PIP_CACHE_DIR": str(cache / "pip"), "CUDA_CACHE_PATH": str(cache / "cuda")}
    variables: dict[str, str | None] = {
        "ENVKIT_ACTIVE": str(root),
        **({"ENVKIT_SHARED": str(home)} if source.shared else {}),
        "PYTHONNOUSERSITE": "1",
        **dict.fromkeys(["PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX"]),
        "PIP_USER": "0",
        # Members cannot write to the maintainer's.
        **({} if record.shared else caches),
        "CUDA_CACHE_MAXSIZE": str(CUDA_CACHE_BYTES),
        **KINDS[source.kind].variables(home),
    }
    for requirement in (*source.requested, *record.requested):
        variables |= record.entry.framework.variables_with.get(name_of(requirement), {})
    paths = {"PATH": str(home / "bin")}
    if record.base:
        paths["PATH"] = f"{root}/bin:{paths['PATH']}"
        variables["PYTHONPATH"] = ":".join(filter(None, [str(root), variables["PYTHONPATH"]]))
        variables["PIP_TARGET"] = str(root)
    if record.has_module_framework:
        # The module may need both, and may set them differently on each node.
        del variables["PYTHONHOME"]
        paths["PYTHONPATH"] = variables.pop("PYTHONPATH") or ""
    if record.kind == "target":
        # Dask looks in its Python's `etc`, and that Python is not in this folder.
        variables["DASK_ROOT_CONFIG"] = str(root / DASK_DIRECTORY)
    flags = _constraint_flags(root / CONSTRAINTS)
    if record.entry.is_gpu:
        cuda = str(cuda_home(home))
        paths["LD_LIBRARY_PATH"] = f"{cuda}/lib64"
        has_space = " " in f"{place}{os.path.realpath(place)}"
        flags["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=" + (f'"{cuda}"' if has_space else cuda)
    refusal = (
        f"envkit: {place} is gone, or is no longer as it was. Run: envkit repair {record.name}"
    )
    return Activation(
        name=record.name,
        variables=variables,
        paths=paths,
        flags=flags,
        directories=() if record.shared else (str(cache / "cuda"),),
        # Members must not make it on the maintainer's prefix.
        keras="" if record.shared else str(record.layout.keras),
        module_helper=str(root / MODULE_HELPER) if record.modules else None,
        defaults={
            name: text.format(cache=cache)
            for name, text in ecosystem_of(record.entry).variables.items()
            if not (record.shared and "{cache}" in text)
        },
        share=Share(str(place), record.compat_marker, refusal) if source.shared else None,
    )


def _constraint_flags(constraints: Path) -> dict[str, str]:
    # Both are lists that are split at spaces. Only pip takes an address, which has none.
    if " " in str(constraints):
        return {"PIP_CONSTRAINT": constraints.as_uri()}
    return dict.fromkeys(["PIP_CONSTRAINT", "UV_CONSTRAINT"], str(constraints))
