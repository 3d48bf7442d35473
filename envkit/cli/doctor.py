"""envkit doctor"""

from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import job_options, options
from envkit.cli.findings import OutputOptions
from envkit.errors import UsageError


def doctor(
    name: options.OptionalName = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not import the framework or train.")
    ] = False,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail if there is no GPU to train on.")
    ] = False,
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="The limit for each training.")
    ] = 900,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the evidence for what passed too.")
    ] = False,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Examine an environment that envkit did not make."),
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Show the safe fixes, apply them, and check again.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Markdown report for a ticket.")
    ] = None,
    submit: Annotated[
        bool, typer.Option("--submit", help="Run it on a GPU node, and wait for its report.")
    ] = False,
    all_gpu_types: Annotated[
        bool, typer.Option("--all-gpu-types", help="Submit one job for each kind of GPU.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Submit, and do not wait.")] = False,
    collect: Annotated[
        bool, typer.Option("--collect", help="Wait for what --detach submitted, and show it.")
    ] = False,
    site: options.SiteOption = None,
    gpu_type: job_options.GpuType = None,
    time: job_options.Time = None,
    memory: job_options.Memory = None,
    partition: job_options.Partition = None,
    qos: job_options.Qos = None,
    account: job_options.Account = None,
    directives: job_options.Directives = None,
    no_check: job_options.NoCheck = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.Yes = False,
) -> None:
    """Check an environment, and train a small model on each GPU.

    Without NAME: the active environment, whoever made it, else your newest.
    Exits 1 if a check fails.
    """
    from envkit.sites.node import require_linux_x86_64
    from envkit.sites.schedulers.job import JobOptions

    require_linux_x86_64()
    submit = submit or all_gpu_types or detach
    if submit and gpu and len(gpu) == 1 and not gpu_type:
        gpu_type, gpu = gpu[0], None
    wishes = JobOptions(
        gpu_type=gpu_type,
        time=time,
        memory=memory,
        partition=partition,
        qos=qos,
        account=account,
        directives=directives or (),
    )
    mistakes = (
        (not submit and wishes != JobOptions(), "A job's options need --submit."),
        (submit and collect, "--collect fetches an earlier --submit, and starts none."),
        (submit and (gpu or driver), "With --submit, the node tells its own GPU and driver."),
        (python is not None and name is not None, "Give NAME or --python, not both."),
        ((submit or collect) and (python or fix), "--python and --fix are for this node."),
        (dry_run and not fix, "--dry-run is for --fix."),
        (all_gpu_types and gpu_type, "--all-gpu-types and --gpu-type exclude each other."),
    )
    if mistake := next((text for is_made, text in mistakes if is_made), None):
        raise UsageError(mistake, "See `envkit doctor --help`.")
    if report:
        from envkit.doctor.report import require_replaceable

        require_replaceable(report)
    showing = OutputOptions(verbose, as_json, report)
    if not submit and not collect:
        from envkit.cli.doctor_local import Examination

        told = options.parse_target(gpu, driver)
        here = Examination(name, python, site, told, quick, require_gpu, timeout, showing)
        raise typer.Exit(here.run_and_fix(dry_run=dry_run, yes=yes) if fix else here.run())

    from envkit.cli import doctor_remote as visit

    record = options.chosen_environment(name)
    if collect:
        raise typer.Exit(visit.collect_earlier(record, showing))
    on_node = [f"--timeout={timeout}", *["--quick"] * quick]
    sent = visit.send(record, site, wishes, on_node, to_all_kinds=all_gpu_types, check=not no_check)
    if detach:
        raise typer.Exit(visit.leave(record, sent, showing))
    raise typer.Exit(visit.wait_and_show(record, [sent], showing))
