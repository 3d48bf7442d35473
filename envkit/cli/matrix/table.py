"""envkit matrix"""

from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.compat.build import Build


def table(
    context: typer.Context,
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    glibc: options.Glibc = None,
    cuda: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Only those for this CUDA: 11, 11.2.")
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Only those that support this Python.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that fail on --gpu and --driver.")
    ] = False,
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """List the entries, or those that run on a GPU and driver."""
    if options.has_subcommand(context):
        return

    from envkit.compat.choosing import require_known_gpus
    from envkit.compat.verdict import Level, judge

    target = options.told_target(gpu, driver, glibc)
    require_known_gpus(target)
    is_judged = target.has_gpu_or_driver
    builds = _filtered(options.the_matrix(matrix).builds, cuda, python)
    levels = {build.name: judge(build, target).level for build in builds}
    if not everything:
        builds = [
            b for b in builds if levels[b.name] != Level.FAILS and (b.is_gpu or not is_judged)
        ]
    verdicts = {name: str(level) for name, level in levels.items()} if is_judged else {}
    if as_json:
        judged = [{"verdict": verdicts[b.name]} if verdicts else {} for b in builds]
        output.print_json([summary_of(b) | more for b, more in zip(builds, judged, strict=True)])
    elif builds:
        _print_table(builds, verdicts)
    else:
        output.say("No entry fits. With --all, those that fail are listed too.")


def summary_of(build: "Build") -> dict[str, object]:
    from envkit.compat.describing import oldest_driver

    return {
        "name": build.name,
        "framework": build.framework.title,
        "version": build.version,
        "gpu": build.is_gpu,
        "python": build.python,
        "pythons": build.pythons,
        "cuda": build.stack and build.stack.cuda,
        "cudnn": build.stack and build.stack.cudnn,
        "driver": oldest_driver(build),
        "glibc": build.glibc,
        "installable": build.is_installable,
    }


def _filtered(builds: "tuple[Build, ...]", cuda: str | None, python: str | None) -> "list[Build]":
    from envkit.compat.versions import agree, parse_version

    kept = list(builds)
    if cuda is not None:
        wanted = parse_version(cuda, "CUDA", "11.2 or 11")
        kept = [
            b
            for b in kept
            if b.code and b.stack and (agree(b.code.cuda, wanted) or agree(b.stack.cuda, wanted))
        ]
    if python is not None:
        wanted = parse_version(python, "Python", "3.8")
        kept = [b for b in kept if any(agree(each, wanted) for each in b.pythons)]
    return kept


def _print_table(builds: "list[Build]", verdicts: dict[str, str]) -> None:
    from envkit.compat.describing import COLUMNS, table_row

    rows = [[column.upper() for column in COLUMNS]]
    rows[0] += ["VERDICT"] if verdicts else []
    for build in builds:
        name, *facts = table_row(build)
        rows.append([name + ("" if build.is_installable else " *"), *facts])
        rows[-1] += [verdicts[build.name]] if verdicts else []
    output.print_table(rows)
    typer.echo("\nDRIVER is the oldest branch that runs it; GPUS, capabilities with native code.")
    if not all(build.is_installable for build in builds):
        typer.echo("* needs a site's CUDA modules, so create it with --cuda modules.")
