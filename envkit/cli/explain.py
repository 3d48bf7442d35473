"""Define `envkit explain`."""

import sys
from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.schemas.explain import Explained, log_findings
from envkit.compat.matrix import load_configured_matrix
from envkit.diagnosis.explain import Explanation
from envkit.errors import UsageError
from envkit.workflows.explain import explain_logs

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
    if not logs and sys.stdin.isatty():
        raise UsageError("It needs a job's output.", "Like: envkit explain slurm-123456.out")
    explanation = explain_logs(logs or (), load_configured_matrix())
    if as_json:
        output.print_json(
            Explained(
                causes=log_findings(explanation.causes),
                harmless=log_findings(explanation.harmless),
                gpu_used=explanation.gpu_used,
                gpu_evidence=explanation.gpu_evidence,
            )
        )
    else:
        _show(explanation)
    raise typer.Exit(1 if explanation.causes else 0)


def _show(explanation: Explanation) -> None:
    shown_lines: set[str] = set()
    for cause in explanation.causes:
        if cause.evidence in shown_lines:
            output.say(f"{output.painted('Or', 'red')}: {cause.summary}")
        else:
            label = "Also" if shown_lines else "Likeliest cause"
            output.say(f"{output.painted(label, 'red')}: {cause.summary}")
            typer.echo(f"  {cause.evidence}")
            shown_lines.add(cause.evidence)
        if cause.how_to_tell:
            typer.echo(output.wrapped(f"to tell: {cause.how_to_tell}", "  "))
        if cause.fix:
            typer.echo(f"  fix: {cause.fix.text}\n")
    if not explanation.causes:
        if explanation.is_log_empty:
            lead = "The log is empty."
        else:
            lead = "No line shows a fault that envkit knows."
        output.say(f"{lead} If the job did fail, it cannot tell why; try `envkit doctor --submit`.")
    for harmless in explanation.harmless:
        output.say(f"Harmless ({harmless.location}): {harmless.summary}.")
    output.say(GPU_USE[explanation.gpu_used])
    if explanation.gpu_evidence and explanation.gpu_evidence not in shown_lines:
        typer.echo(f"  {explanation.gpu_evidence}")
