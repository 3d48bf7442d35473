"""envkit matrix"""

from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.compat.entry import Entry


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

    from envkit.compat.selection import require_known_gpus
    from envkit.compat.verdict import Level, judge

    target = options.parse_target(gpu, driver, glibc)
    require_known_gpus(target)
    is_judged = target.has_gpu_or_driver
    entries = _filtered(options.the_matrix(matrix).entries, cuda, python)
    levels = {entry.name: judge(entry, target).level for entry in entries}
    if not everything:
        entries = [
            b for b in entries if levels[b.name] != Level.FAILS and (b.is_gpu or not is_judged)
        ]
    verdicts = {name: str(level) for name, level in levels.items()} if is_judged else {}
    if as_json:
        judged = [{"verdict": verdicts[b.name]} if verdicts else {} for b in entries]
        output.print_json([summary_of(b) | more for b, more in zip(entries, judged, strict=True)])
    elif entries:
        _print_table(entries, verdicts)
    else:
        output.say("No entry fits. With --all, those that fail are listed too.")


def summary_of(entry: "Entry") -> dict[str, object]:
    from envkit.compat.table import oldest_driver

    return {
        "name": entry.name,
        "framework": entry.framework.title,
        "version": entry.version,
        "gpu": entry.is_gpu,
        "python": entry.python,
        "pythons": entry.pythons,
        "cuda": entry.stack and entry.stack.cuda,
        "cudnn": entry.stack and entry.stack.cudnn,
        "driver": oldest_driver(entry),
        "glibc": entry.glibc,
        "installable": entry.is_installable,
    }


def _filtered(entries: "tuple[Entry, ...]", cuda: str | None, python: str | None) -> "list[Entry]":
    from envkit.compat.versions import agree, parse_version

    kept = list(entries)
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


def _print_table(entries: "list[Entry]", verdicts: dict[str, str]) -> None:
    from envkit.compat.table import COLUMNS, table_row

    rows = [[column.upper() for column in COLUMNS]]
    rows[0] += ["VERDICT"] if verdicts else []
    for entry in entries:
        name, *facts = table_row(entry)
        rows.append([name + ("" if entry.is_installable else " *"), *facts])
        rows[-1] += [verdicts[entry.name]] if verdicts else []
    output.print_table(rows)
    typer.echo("\nDRIVER is the oldest branch that runs it; GPUS, capabilities with native code.")
    if not all(entry.is_installable for entry in entries):
        typer.echo("* needs a site's CUDA modules, so create it with --cuda modules.")
