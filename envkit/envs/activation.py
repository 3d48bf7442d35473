"""What entering an environment changes: one value, which each shell's script is rendered from."""

from dataclasses import dataclass
from pathlib import Path

from envkit.envs.cuda_home import cuda_home
from envkit.envs.kinds import KINDS
from envkit.envs.layout import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.locks.requests import name_of

# The driver's maximum. Its default is too small for the kernels that it compiles from PTX.
CUDA_CACHE_BYTES = 4 * 1024**3
DASK_FOLDER = "etc/dask"
CONSTRAINTS = f"{PRIVATE}/constraints.txt"
MODULE_HELPER = f"{PRIVATE}/modules"


@dataclass(frozen=True)
class Activation:
    name: str
    variables: dict[str, str | None]
    """None removes the variable."""
    paths: dict[str, str]
    """One folder to put first on each search path. The rest stays, the driver's folders too."""
    flags: dict[str, str]
    """Text to append to a variable, after the user's own."""
    folders: tuple[str, ...]
    """Made again if a purge took them."""
    keras: str
    """KERAS_HOME, unless ~/.keras is a link to somewhere else."""
    module_helper: str | None = None
    """The script that loads the environment's modules, before any other change."""


def activation_of(record: EnvRecord, root: Path) -> Activation:
    """`root` is the environment's link, or its build while there is no link yet."""
    cache = record.layout.cache
    variables: dict[str, str | None] = {
        "ENVKIT_ACTIVE": str(root),
        "PYTHONNOUSERSITE": "1",
        **dict.fromkeys(["PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX"]),
        "PIP_USER": "0",
        "PIP_CACHE_DIR": str(cache / "pip"),
        "CUDA_CACHE_PATH": str(cache / "cuda"),
        "CUDA_CACHE_MAXSIZE": str(CUDA_CACHE_BYTES),
        **KINDS[record.kind].variables(root),
    }
    for requirement in record.requested:
        variables |= record.entry.framework.variables_with.get(name_of(requirement), {})
    paths = {"PATH": str(root / "bin")}
    if record.has_module_framework:
        # The module may need both, and may set them differently on each node.
        del variables["PYTHONHOME"], variables["PYTHONPATH"]
        paths["PYTHONPATH"] = str(root)
    if record.kind == "target":
        # Dask looks in its Python's `etc`, and that Python is not in this folder.
        variables["DASK_ROOT_CONFIG"] = str(root / DASK_FOLDER)
    # Both are lists that are split at spaces. Only pip takes an address, which has none.
    constraints = root / CONSTRAINTS
    has_space = " " in str(constraints)
    flags = {"PIP_CONSTRAINT": constraints.as_uri() if has_space else str(constraints)}
    flags |= {} if has_space else {"UV_CONSTRAINT": str(constraints)}
    if record.entry.is_gpu:
        cuda = str(cuda_home(root))
        paths["LD_LIBRARY_PATH"] = f"{cuda}/lib64"
        flags["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=" + (f'"{cuda}"' if " " in cuda else cuda)
    return Activation(
        name=record.name,
        variables=variables,
        paths=paths,
        flags=flags,
        folders=(str(cache / "cuda"),),
        keras=str(record.layout.keras),
        module_helper=str(root / MODULE_HELPER) if record.modules else None,
    )
