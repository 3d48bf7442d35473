"""Define `envkit doctor`."""

import math
import os
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import doctor_local, doctor_remote, job_options, options
from envkit.cli.doctor_local import OutputOptions
from envkit.cli.progress import Lines
from envkit.compat.matrix import load_configured_matrix
from envkit.doctor.context import TRAINING_SECONDS, CheckOptions
from envkit.doctor.remote.coverage import Coverage
from envkit.doctor.remote.submit import Examinee
from envkit.errors import UsageError
from envkit.sites.recognition import find_site
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.units import parse_time
from envkit.workflows import doctor as workflow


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
        int, typer.Option(metavar="SECONDS", min=1, help="Time limit for each training.")
    ] = TRAINING_SECONDS,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the evidence for what passed too.")
    ] = False,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="Python, or directory, of an environment that envkit did not make."
        ),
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
    all_nodes: Annotated[
        bool, typer.Option("--all-nodes", help="Submit one job for each GPU node.")
    ] = False,
    wait: Annotated[
        str | None,
        typer.Option(metavar="T", help="Cancel the jobs that have not started by then, like 2h."),
    ] = None,
    site_wide: Annotated[
        bool, typer.Option("--site-wide", help="Keep the drivers that were seen for all users.")
    ] = False,
    home: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The home of the environment's user, if that is not you."),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Submit, and do not wait.")] = False,
    collect: Annotated[
        bool, typer.Option("--collect", help="Wait for what --detach submitted, and show it.")
    ] = False,
    site: options.SiteOption = None,
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=4096, help="With --submit: train across N nodes."),
    ] = None,
    gpus: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=64, help="With --submit: train across N GPUs on each node."
        ),
    ] = None,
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
    submit = submit or all_gpu_types or all_nodes or detach
    coverage: Coverage = "nodes" if all_nodes else "kinds" if all_gpu_types else "one"
    if submit and gpu and len(gpu) == 1 and not gpu_type:
        gpu_type, gpu = gpu[0], None
    job = JobOptions(
        nodes=nodes or (None if gpus is None else 1),
        gpus=gpus,
        gpu_type=gpu_type,
        time=time,
        memory=memory,
        partition=partition,
        qos=qos,
        account=account,
        directives=directives or (),
    )
    mistakes = (
        (not submit and job != JobOptions(), "A job's options need --submit."),
        (submit and collect, "--collect fetches an earlier --submit, and starts none."),
        (submit and (gpu or driver), "With --submit, the node tells its own GPU and driver."),
        (python is not None and name is not None, "Give NAME or --python, not both."),
        ((submit or collect) and fix, "--fix is for this node."),
        (dry_run and not (fix or submit), "--dry-run is for --fix and --submit."),
        (all_nodes and (all_gpu_types or gpu_type), "--all-nodes takes every kind of GPU."),
        (
            (wait or site_wide) and (detach or not (submit or collect)),
            "--wait and --site-wide are for --submit and --collect.",
        ),
        (home and fix, "--fix would change another user's home."),
        (home and not os.path.isdir(home), f"--home {home} is not a directory that you can see."),
        (all_gpu_types and gpu_type, "--all-gpu-types and --gpu-type exclude each other."),
    )
    if mistake := next((text for is_made, text in mistakes if is_made), None):
        raise UsageError(mistake, "See `envkit doctor --help`.")
    workflow.require_ready(report)
    display = OutputOptions(verbose, as_json, report)
    checks = CheckOptions(
        options.parse_target(gpu, driver), quick, require_gpu, timeout, home and home.absolute()
    )
    waiting = workflow.Waiting(
        parse_time(wait) if wait else math.inf, workflow.site_wide_file() if site_wide else None
    )

    if collect:
        examinee = _choose_examinee(name, python, site)
        runs = workflow.runs_to_collect(examinee, Lines())
        raise typer.Exit(doctor_remote.wait_and_show(examinee, runs, display, waiting))
    if submit:
        examinee = _choose_examinee(name, python, site)
        matrix, profile = load_configured_matrix(), options.choose_site(site)
        if dry_run:
            jobs = workflow.preview(examinee, matrix, profile, checks, job, coverage)
            doctor_remote.show_preview(jobs, display)
            return
        run = workflow.submit(
            examinee, matrix, profile, checks, job, Lines(), coverage=coverage, check=not no_check
        )
        doctor_remote.announce(run, with_labels=coverage != "one")
        if detach and any(each.id for each in run.jobs):
            doctor_remote.show_detached(examinee, run, display)
            return
        raise typer.Exit(doctor_remote.wait_and_show(examinee, [run], display, waiting))

    examination = doctor_local.examine(name, python, site, checks, display)
    fixes = examination.safe_fixes if fix else []
    if fix and doctor_local.offer_fixes(examination, dry_run=dry_run, yes=yes):
        examination = doctor_local.examine(name, python, site, checks, display)
    raise typer.Exit(doctor_local.conclude(examination, fixes, display))


def _choose_examinee(name: str | None, python: str | None, site: str | None) -> Examinee:
    if python is None:
        return Examinee.of_record(options.choose_environment(name))
    return workflow.foreign_examinee(python, load_configured_matrix(), find_site(site).site)
