"""envkit explain"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import UsageError

if TYPE_CHECKING:
    from envkit.diagnosis.explain import Explanation
    from envkit.diagnosis.scan import Scanner

GPU_USE = {
    True: "The log shows a GPU in use.",
    False: "The log shows that no GPU was used.",
    None: "The log does not tell whether a GPU was used.",
}


def explain(
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="LOG...", help="One job's output files. Default: standard input."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find the likeliest cause in a job's output. Exits 1 if there is one."""
    from envkit.diagnosis import explain as workflow

    if not logs and sys.stdin.isatty():
        raise UsageError("It needs a job's output.", "Like: envkit explain slurm-123456.out")
    scanner = workflow.new_scanner()
    for log in dict.fromkeys(logs or ["-"]):
        _read(scanner, log)
    explanation = workflow.explain(scanner, options.the_matrix())
    if as_json:
        output.print_json(explanation)
    else:
        _show(explanation, scanner.is_empty)
    raise typer.Exit(1 if explanation.causes else 0)


def _read(scanner: "Scanner", log: str) -> None:
    import gzip
    import zlib

    if log == "-":
        scanner.read(sys.stdin.buffer, "input")
        return
    try:
        with (gzip.open if log.endswith(".gz") else open)(log, "rb") as stream:
            scanner.read(stream, log)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {log}: {cause}.", "Check the path.") from error


def _show(explanation: "Explanation", is_empty: bool) -> None:
    shown = set()
    for number, cause in enumerate(explanation.causes):
        label = "Or" if cause.evidence in shown else "Also" if number else "Likeliest cause"
        output.say(f"{output.painted(label, 'red')}: {cause.summary}")
        if cause.evidence not in shown:
            typer.echo(f"  {cause.evidence}")
        shown.add(cause.evidence)
        if cause.tell:
            typer.echo(output.wrapped(f"to tell: {cause.tell}", "  "))
        typer.echo(f"  fix: {cause.fix}\n")
    if not explanation.causes:
        what = "The log is empty." if is_empty else "No line shows a fault that envkit knows."
        output.say(f"{what} If the job did fail, it cannot tell why; try `envkit doctor --submit`.")
    for each in explanation.harmless:
        output.say(f"Harmless ({each.evidence.partition(': ')[0]}): {each.summary}.")
    output.say(GPU_USE[explanation.gpu_used])
    if explanation.gpu_evidence and explanation.gpu_evidence not in shown:
        typer.echo(f"  {explanation.gpu_evidence}")
