"""Describe what activation changes, as one value that each shell's script is rendered from."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from envkit.compat.packages import ecosystem_of
from envkit.compat.platforms import X86, Platform
from envkit.envs.cuda_home import cuda_home
from envkit.envs.image import contents_of
from envkit.envs.kinds import KINDS
from envkit.envs.prefix import CONSTRAINTS, DASK_DIRECTORY, PRIVATE
from envkit.envs.record import CondaExtras, EnvRecord
from envkit.locks.names import name_of

# The driver's maximum. Its default is too small for the kernels that it compiles from PTX.
CUDA_CACHE_BYTES = 4 * 1024**3
MODULE_HELPER = f"{PRIVATE}/modules"
LEASE_HELPER = f"{PRIVATE}/lease"
XDG_CACHES = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}
"""Defaults that are not set where the user has that directory in $XDG_CACHE_HOME."""
SHARED_BUILD = "\0"
"""In a value, stands for the build that a layer's shared environment links to at activation."""
OWN_BUILD = "\1"
"""In a modulefile's value, stands for the build that the environment links to when it is loaded."""


@dataclass(frozen=True)
class SharedBase:
    """Tells a script how to find and check the build of a shared environment."""

    link: str
    marker: str
    """The file that the build must have."""
    error: str
    """The message to print if it has not."""


@dataclass(frozen=True)
class Activation:
    """Holds the changes that activating an environment makes to a shell."""

    name: str
    variables: dict[str, str | None]
    """Values to set. None removes the variable."""
    paths: dict[str, str]
    """The directories to put first on each search path. The rest stays, the driver's too."""
    flags: dict[str, str]
    """Text to append to a variable, after the user's own."""
    directories: tuple[str, ...]
    """Directories to make again if a purge took them."""
    keras: str
    """KERAS_HOME, unless ~/.keras is a link to somewhere else."""
    platform: Platform = X86
    module_helper: str | None = None
    """The script that loads the environment's modules, before any other change."""
    shared_base: SharedBase | None = None
    lease_helper: str | None = None
    """The script that notes who uses the build."""
    defaults: dict[str, str] = field(default_factory=dict)
    """Variables to set unless the user has."""
    private_directories: tuple[str, ...] = ()
    """Those of `directories` that nobody else may enter."""


def activation_of(record: EnvRecord, root: Path) -> Activation:
    """Describe how to activate an environment.

    `root` is its build. No path goes through the environment's link, so that a job keeps the
    build that it started with.
    """
    # A layer's Python and CUDA are those of the shared environment under it.
    provider_path = (record.base or record).path
    home, shared_base = root, None
    if record.base:
        home = Path(SHARED_BUILD)
        error = (
            f"envkit: {provider_path} is gone, or is no longer as it was. "
            f"Run: envkit repair {record.name}"
        )
        shared_base = SharedBase(str(provider_path), record.compat_marker, error)

    variables = _variables(record, root, home)
    contents = contents_of(record.base or record, home)
    paths = {"PATH": ":".join(dict.fromkeys([f"{contents}/bin", f"{home}/bin"]))}
    if record.base:
        paths["PATH"] = f"{root}/bin:{paths['PATH']}"
    if record.base and record.base.extras:
        variables, paths = _with_extras(record.base.extras, contents, variables, paths)
    if record.extras:
        variables, paths = _with_extras(record.extras, contents_of(record, root), variables, paths)
    if record.has_module_framework:
        # The module may need both, and may set them differently on each node.
        del variables["PYTHONHOME"]
        paths["PYTHONPATH"] = variables.pop("PYTHONPATH") or ""
    flags = _constraint_flags(record, root)
    if record.entry.is_gpu:
        cuda = str(cuda_home(contents))
        paths["LD_LIBRARY_PATH"] = f"{cuda}/lib64"
        if " " in f"{provider_path}{os.path.realpath(provider_path)}":
            cuda = f'"{cuda}"'
        flags["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={cuda}"

    cache = record.layout.cache
    # Hugging Face keeps the user's token there, and some releases let anybody read that file.
    private: tuple[str, ...] = (str(cache / "huggingface"),)
    directories = (str(cache / "cuda"), *private)
    keras = str(record.layout.keras)
    if record.shared:
        # Members must make nothing on the maintainer's prefix.
        directories, private, keras = (), (), ""
    return Activation(
        name=record.name,
        variables=variables,
        paths=paths,
        flags=flags,
        directories=directories,
        keras=keras,
        platform=record.entry.platform,
        module_helper=str(root / MODULE_HELPER) if record.modules else None,
        shared_base=shared_base,
        lease_helper=str(root / LEASE_HELPER),
        private_directories=private,
        defaults={
            name: text.format(cache=cache, build=f"{record.entry.name}-py{record.python}")
            for name, text in ecosystem_of(record.entry).variables.items()
            if not (record.shared and "{cache}" in text)
        },
    )


def members_caches(record: EnvRecord, cache: Path) -> dict[str, str]:
    """Return the variables for one user's caches, which a shared environment cannot set itself."""
    texts = {**ecosystem_of(record.entry).variables, "CUDA_CACHE_PATH": "{cache}/cuda"}
    return {
        name: text.format(cache=cache, build=f"{record.entry.name}-py{record.python}")
        for name, text in texts.items()
        if "{cache}" in text
    }


def _with_extras(
    extras: CondaExtras, build: Path, variables: dict[str, str | None], paths: dict[str, str]
) -> tuple[dict[str, str | None], dict[str, str]]:
    """Add what a build's conda packages and build tools need. No hook overrules envkit's own."""
    more_variables, more_paths = extras.at(build)
    # A layer's own Python stays ahead of the shared environment's.
    first = paths["PATH"].split(":")[:1] if build.is_relative_to(SHARED_BUILD) else []
    for name, directories in more_paths.items():
        listed = [*directories.split(":"), *paths.get(name, "").split(":")]
        if name == "PATH":
            listed = [*first, *listed]
        paths = paths | {name: ":".join(dict.fromkeys(filter(None, listed)))}
    return {**more_variables, **variables}, paths


def _variables(record: EnvRecord, root: Path, home: Path) -> dict[str, str | None]:
    """Return the variables to set or remove. `home` is where its Python is."""
    provider = record.base or record
    variables: dict[str, str | None] = {
        "ENVKIT_ACTIVE": str(record.path),
        "ENVKIT_BUILD": str(root),
    }
    if provider.shared:
        variables["ENVKIT_SHARED"] = str(home)
    variables["PYTHONNOUSERSITE"] = "1"
    for name in ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX"):
        variables[name] = None
    variables["PIP_USER"] = "0"
    # Members cannot write to the maintainer's caches.
    if not record.shared:
        variables["PIP_CACHE_DIR"] = str(record.layout.cache / "pip")
        variables["UV_CACHE_DIR"] = str(record.layout.cache / "uv")
        variables["CUDA_CACHE_PATH"] = str(record.layout.cache / "cuda")
    variables["CUDA_CACHE_MAXSIZE"] = str(CUDA_CACHE_BYTES)
    variables |= KINDS[provider.kind].variables(contents_of(provider, home))
    for requirement in (*provider.requested, *record.requested):
        variables |= record.entry.framework.variables_with.get(name_of(requirement), {})
    if record.base:
        variables["PYTHONPATH"] = ":".join(filter(None, [str(root), variables["PYTHONPATH"]]))
        variables["PIP_TARGET"] = str(root)
    if record.kind == "target" or record.packed:
        # Dask looks in its Python's `etc`, and that Python is not in this directory.
        variables["DASK_ROOT_CONFIG"] = str(root / DASK_DIRECTORY)
    return variables


def _constraint_flags(record: EnvRecord, root: Path) -> dict[str, str]:
    # Both are lists that are split at spaces. Only pip takes a URL, which has none.
    if " " in str(record.path):
        return {"PIP_CONSTRAINT": (record.path / CONSTRAINTS).as_uri()}
    return dict.fromkeys(["PIP_CONSTRAINT", "UV_CONSTRAINT"], str(root / CONSTRAINTS))
