"""Define the arguments and options that several commands share, and read their values.

Every command imports this, so what only some of them need is imported where it is used.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli.output import note
from envkit.errors import UsageError

if TYPE_CHECKING:
    from envkit.compat.verdict import Target
    from envkit.envs.record import EnvRecord
    from envkit.sites.profile import Site


def choose_site(text: str | None) -> "Site":
    """Load the site that --site names, or else recognise one and say which."""
    from envkit.sites.recognition import find_site

    found = find_site(text)
    if text is None and not found.site.is_generic:
        note(f"Site: {found.site.title} ({found.reason})")
    return found.site


def parse_target(gpus: list[str] | None, driver: str | None, glibc: str | None = None) -> "Target":
    """Parse --gpu, --driver and --glibc."""
    from envkit.compat.gpus import parse_gpu
    from envkit.compat.verdict import Target
    from envkit.compat.versions import parse_driver, parse_version

    names = [name for text in gpus or [] for name in _split_gpu_list(text)]
    return Target(
        tuple(dict.fromkeys(map(parse_gpu, names))),
        None if driver is None else parse_driver(driver),
        None if glibc is None else parse_version(glibc, "glibc", "2.28"),
    )


def _split_gpu_list(text: str) -> list[str]:
    """Split several GPUs, as nvidia-smi, Slurm's resource lists and its constraints join them."""
    sockets_removed = re.sub(r"\((S|IDX):[^)]*\)", "", text)
    parts = [part for part in re.split(r"[\n,|&;]|\+(?!me)", sockets_removed) if part.strip()]
    return [part for part in parts if not re.match(r"\s*(mps|shard):", part)] or [text]


def has_subcommand(context: typer.Context) -> bool:
    """Tell whether a subcommand follows, and refuse options that it would not get."""
    command = context.invoked_subcommand
    if command and any(context.params.values()):
        hint = f"See `{context.command_path} {command} --help`."
        raise UsageError(f"Options go after `{command}`.", hint)
    return bool(command)


def _entry_names() -> list[str]:
    from envkit.compat.matrix import load_configured_matrix

    entries = load_configured_matrix().entries
    return sorted({name for entry in entries for name in (entry.name, entry.family)})


def _site_names() -> list[str]:
    from envkit.sites.loading import shipped_names

    return shipped_names()


def _environment_names() -> list[str]:
    from envkit.envs.catalog import everything

    return [record.name for record in everything()]


def entry_argument(text: str) -> typer.models.ArgumentInfo:
    """Return an ENTRY argument with a help text, and completion of entries' names."""
    argument: typer.models.ArgumentInfo = typer.Argument(
        help=text, metavar="ENTRY", autocompletion=_entry_names, show_default=False
    )
    return argument


_NAME = typer.Argument(
    help="An environment's name, or its path.",
    metavar="NAME",
    autocompletion=_environment_names,
    show_default=False,
)
Name = Annotated[str, _NAME]
OptionalName = Annotated[
    str | None,
    typer.Argument(
        help="An environment's name, or its path. Default: the active one, else your newest.",
        metavar="NAME",
        autocompletion=_environment_names,
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
# For commands that never ask, so that a script can pass --yes to all of them.
UnusedYes = Annotated[bool, typer.Option("--yes", "-y", hidden=True)]
PrefixOption = Annotated[
    str | None,
    typer.Option(
        "--prefix",
        metavar="DIR",
        help="Scratch or group storage for environments. Default: $ENVKIT_PREFIX, the site's "
        "storage, $SCRATCH, $OAK, $WORK, then your data directory.",
    ),
]
SiteOption = Annotated[
    str | None,
    typer.Option(
        "--site",
        metavar="NAME|FILE",
        autocompletion=_site_names,
        help="The cluster's profile. Default: $ENVKIT_SITE, else the one recognised.",
    ),
]
LabFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="LABFILE",
        help="The lab's file, or its directory. Default: envkit.toml.",
        show_default=False,
    ),
]
LabPrefix = Annotated[
    str | None,
    typer.Option(
        "--prefix", metavar="DIR", help="Storage for your environments. Default: from the lab file."
    ),
]
Gpus = Annotated[
    list[str] | None,
    typer.Option(
        "--gpu",
        metavar="MODEL",
        help="GPU model that it must run on: v100, 'RTX 2080 Ti', 8.0. May be repeated.",
    ),
]
DriverOption = Annotated[
    str | None,
    typer.Option(
        "--driver", metavar="VERSION", help="NVIDIA driver of the GPU nodes, like 535.54."
    ),
]
Glibc = Annotated[
    str | None, typer.Option("--glibc", metavar="VERSION", help="The nodes' glibc, like 2.28.")
]
PlatformOption = Annotated[
    str | None,
    typer.Option(
        "--platform",
        metavar="NAME",
        help="The nodes' processor: linux-64 or linux-aarch64. "
        "Default: the one that the GPUs come with, else this machine's.",
    ),
]
MatrixFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--matrix",
        metavar="FILE",
        help="A lab's own matrix file, read after those of $ENVKIT_MATRIX.",
    ),
]


def choose_environment(name: str | None) -> "EnvRecord":
    """Find the environment that NAME means, or else the active or newest one and say which."""
    from envkit.envs import catalog

    if name is not None:
        return catalog.find(name)
    if not (found := catalog.active_or_newest()):
        raise UsageError("You have no environment yet.", "`envkit create tf-gpu` makes one.")
    note(f"Using {found[0].name}, {found[1]}.")
    return found[0]


Conda = Annotated[
    list[str] | None,
    typer.Option(
        "--conda",
        metavar="SPEC",
        help="A conda package, like ffmpeg, 'sox>=14' or bioconda::samtools. May be repeated.",
    ),
]
BuildTools = Annotated[
    bool,
    typer.Option(
        "--build-tools", help="Bring nvcc, headers and a compiler, for extensions without a wheel."
    ),
]
ExtraIndexes = Annotated[
    list[str] | None,
    typer.Option(
        "--extra-index-url", metavar="URL", help="Another index to search. May be repeated."
    ),
]
FindLinks = Annotated[
    list[str] | None,
    typer.Option(
        "--find-links", metavar="URL|DIR", help="A page or directory of wheels. May be repeated."
    ),
]
NoFileIndexes = Annotated[
    bool,
    typer.Option(
        "--no-file-indexes",
        help="Ignore the indexes and channels that FILE names, and use only your own.",
    ),
]
