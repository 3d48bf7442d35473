"""Show `envkit doctor --submit`, `--detach` and `--collect`."""

import sys
from collections.abc import Mapping, Sequence

import typer

from envkit.cli import output
from envkit.cli.doctor_local import OutputOptions
from envkit.cli.findings import conclusion, name_help_desk, print_finding
from envkit.cli.progress import Lines, status_line
from envkit.cli.schemas import doctor as schemas
from envkit.doctor.remote.collect import JobResult
from envkit.doctor.remote.submit import DoctorRun, Examinee
from envkit.errors import INTERRUPTED
from envkit.workflows import doctor as workflow
from envkit.workflows.doctor import RemoteExamination


def announce(run: DoctorRun, *, with_labels: bool) -> None:
    """Print the warnings about a run's jobs, and their ids."""
    for warning in dict.fromkeys(warning for job in run.jobs for warning in job.warnings):
        output.warn(warning)
    for job in run.jobs:
        if job.id and with_labels:
            output.note(f"Submitted job {job.id} for {job.label}.")
        elif job.id:
            output.note(f"Submitted job {job.id}.")


def show_detached(examinee: Examinee, run: DoctorRun, display: OutputOptions) -> None:
    """Say which jobs were rejected, and how to collect the others."""
    for job in run.jobs:
        if job.refusal:
            output.warn(f"The job for {job.label} was rejected: {job.refusal}")
    if display.as_json:
        environment = schemas.Environment(name=examinee.name, path=examinee.path)
        jobs = [schemas.SubmittedJob(gpu=job.label, id=job.id) for job in run.jobs]
        output.print_json(
            schemas.Submitted(ok=True, environment=environment, findings=[], jobs=jobs)
        )
    else:
        output.say(f"For the report: envkit doctor {examinee.reference} --collect")


def show_preview(jobs: Mapping[str, Sequence[str]], display: OutputOptions) -> None:
    """Print the directives of the jobs that would be submitted."""
    if display.as_json:
        planned = [schemas.PlannedJob(gpu=label, directives=each) for label, each in jobs.items()]
        output.print_json(schemas.Previewed(ok=True, jobs=planned))
        return
    for label, directives in jobs.items():
        typer.echo(f"Would submit for {label}:" if directives else f"{label} is down.")
        typer.echo("".join(f"  {each}\n" for each in directives), nl=False)


def wait_and_show(
    examinee: Examinee, runs: Sequence[DoctorRun], display: OutputOptions, waiting: workflow.Waiting
) -> int:
    """Wait for the runs' reports, print them, and return the exit status."""
    with status_line("Ctrl-C cancels") as on_status:
        examination = workflow.wait_for(examinee, runs, on_status, Lines(), waiting)
    if display.as_json:
        output.print_json(_document(examinee, examination))
    elif len(examination.results) == 1:
        output.say(f"ENV = {examinee.path}")
        for finding in examination.findings:
            print_finding(finding, examinee.record, display.verbose)
        output.say(f"\n{conclusion(examination.findings)}")
    else:
        _print_table(examinee, examination.results, display.verbose)
    display.write_report(examinee.path, examination.findings)
    if not examination.is_ok and not display.as_json:
        name_help_desk()
    if examination.was_interrupted:
        # Not returned: the app takes a returned 130 for Ctrl-C, and prints an error document too.
        sys.exit(INTERRUPTED)
    return 0 if examination.is_ok else 1


def _document(examinee: Examinee, examination: RemoteExamination) -> schemas.Submitted:
    results = examination.results
    # With several jobs, each node's findings are only under its job.
    findings = examination.findings if len(results) == 1 else [each.finding for each in results]
    return schemas.Submitted(
        ok=examination.is_ok,
        environment=schemas.Environment(name=examinee.name, path=examinee.path),
        findings=schemas.check_results(findings),
        jobs=[_job_document(result) for result in results],
    )


def _job_document(result: JobResult) -> schemas.CollectedJob:
    report = result.report
    return schemas.CollectedJob(
        gpu=result.job.label,
        id=result.job.id,
        state=result.state,
        ok=result.is_ok,
        node=report.node if report else None,
        findings=schemas.check_results(report.findings if report else []),
    )


def _print_table(examinee: Examinee, results: Sequence[JobResult], verbose: bool) -> None:
    for result in results:
        if shown := [each for each in result.findings if verbose or each.is_fault]:
            output.say(f"{result.job.label}:")
            for finding in shown:
                print_finding(finding, examinee.record, verbose)
            output.say("")
    heading = ["TYPE", "JOB", "NODE", "GPU", "DRIVER", "TRAINED", "RESULT"]
    output.print_table([heading, *map(_row, results)])


def _row(result: JobResult) -> list[str]:
    cells = [result.job.label, result.job.id]
    if result.report:
        node = result.report.node
        gpus = ", ".join(dict.fromkeys(gpu.name for gpu in node.gpus))
        cells += [
            node.host,
            gpus,
            node.driver,
            _trained(result),
            "pass" if result.is_ok else "fail",
        ]
    else:
        cells += [None, None, None, "no", result.state]
    return [cell or "-" for cell in cells]


def _trained(result: JobResult) -> str:
    statuses = {each.status for each in result.findings if each.is_gpu_training}
    if "pass" in statuses:
        return "yes"
    return "partly" if "warn" in statuses else "no"
