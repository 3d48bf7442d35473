"""The options that say what a job asks of the scheduler."""

from typing import Annotated

import typer

Gpus = Annotated[
    int | None,
    typer.Option("--gpus", metavar="N", min=0, max=64, help="Default: 1 for a GPU entry, else 0."),
]
GpuType = Annotated[
    str | None,
    typer.Option(
        "--gpu-type", metavar="MODEL", help="Like a100. Default: any that the entry runs on."
    ),
]
Cpus = Annotated[
    int | None,
    typer.Option("--cpus", metavar="N", min=1, max=4096, help="Default: the site's for each GPU."),
]
Time = Annotated[str | None, typer.Option("--time", metavar="T", help="Like 2h, 90m or 1-00:00.")]
Memory = Annotated[
    str | None, typer.Option("--mem", metavar="SIZE", help="For the whole job, like 16G or 7.5GB.")
]
MemoryPerCpu = Annotated[
    str | None, typer.Option("--mem-per-cpu", metavar="SIZE", help="Instead of --mem.")
]
Partition = Annotated[
    str | None,
    typer.Option(
        "--partition", metavar="NAME", help="Default: the site's. On Grid Engine, the queue."
    ),
]
Qos = Annotated[str | None, typer.Option("--qos", metavar="NAME", help="Default: the site's.")]
Account = Annotated[
    str | None,
    typer.Option(
        "--account", metavar="NAME", help="Default: the site's. On Grid Engine, the project."
    ),
]
LogDirectory = Annotated[
    str | None,
    typer.Option("--log-dir", metavar="DIR", help="Default: the site's, else the current folder."),
]
Directives = Annotated[
    list[str] | None,
    typer.Option(
        "--directive", metavar="TEXT", help="One more for the scheduler, as it is. May be repeated."
    ),
]
NoCheck = Annotated[
    bool, typer.Option("--no-check", help="Submit it without the scheduler's check.")
]
