"""envkit job"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import job_options, options, output
from envkit.errors import UsageError

if TYPE_CHECKING:
    from envkit.compat.entry import Entry
    from envkit.jobs.submit import Submitted
    from envkit.sites.profile import Site


def job(
    name: options.Name,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- CMD...", help="The command and its arguments.")
    ] = None,
    site: options.SiteOption = None,
    gpus: job_options.Gpus = None,
    gpu_type: job_options.GpuType = None,
    cpus: job_options.Cpus = None,
    time: job_options.Time = None,
    memory: job_options.Memory = None,
    memory_per_cpu: job_options.MemoryPerCpu = None,
    partition: job_options.Partition = None,
    qos: job_options.Qos = None,
    account: job_options.Account = None,
    mail: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Write there at its start and end, or none."),
    ] = None,
    job_name: Annotated[
        str | None, typer.Option("--job-name", metavar="NAME", help="Default: the script's.")
    ] = None,
    log_directory: job_options.LogDirectory = None,
    directives: job_options.Directives = None,
    each: Annotated[
        list[str] | None,
        typer.Option(metavar="ARGS", help="One task of an array, with these further arguments."),
    ] = None,
    array: Annotated[
        str | None,
        typer.Option(metavar="FILE|M-N", help="One task for each line, or for each number."),
    ] = None,
    submit: Annotated[
        bool, typer.Option("--submit", help="Have the scheduler check it, submit it, print its id.")
    ] = False,
    no_check: job_options.NoCheck = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --submit: only the scheduler's check.")
    ] = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Print or submit a job that runs a command in an environment.

    \b
    envkit job tf-2.4-gpu --time 2h -- python train.py > train.sh
    envkit job tf-2.4-gpu --time 2h --submit -- python train.py
    """
    from envkit.jobs import script
    from envkit.jobs import submit as submission
    from envkit.jobs.arrays import tasks_of
    from envkit.jobs.resources import resources_for
    from envkit.sites.schedulers import SCHEDULERS
    from envkit.sites.schedulers import job as request
    from envkit.sites.survey import surveyed

    # Without `--`, the command's own options would be taken for envkit's.
    words = script.checked_command(command if command and "--" in sys.argv else ())
    tasks = tasks_of(each or (), array)
    profile = surveyed(options.the_site(site))
    if submit and profile.scheduler == "local" and not (site or os.environ.get("ENVKIT_SITE")):
        raise UsageError(
            "Neither Slurm nor Grid Engine was found here.",
            "To run it on this machine, in the background, add --site local.",
        )
    entry, path, guard = _environment(name, profile, must_exist=submit, may_write=not dry_run)
    wishes = request.JobOptions(
        gpus=gpus,
        gpu_type=gpu_type,
        cpus=cpus,
        time=time,
        memory=memory,
        memory_per_cpu=memory_per_cpu,
        partition=partition,
        qos=qos,
        account=account,
        mail=mail,
        log_directory=log_directory,
        directives=directives or (),
    )
    title = request.job_name(job_name, words)
    resources = resources_for(wishes, profile, entry, options.the_matrix(), title, len(tasks))
    text = script.job_script(resources, profile, entry, path, guard, words, tasks)
    for warning in resources.warnings:
        output.warn(warning)
    if script.ignores_thread_variables(entry, profile):
        output.warn("\n".join(script.OLD_THREADS_NOTE))
    submitted = None
    if submit:
        scheduler = SCHEDULERS[profile.scheduler]
        submitted = submission.submit(
            scheduler, text, resources, check=not no_check, dry_run=dry_run
        )
    elif resources.log_directory and not resources.log_directory.is_dir():
        output.warn(f"Make {resources.log_directory} before you submit this, or use --submit.")
    if submit and dry_run and not no_check:
        output.note("The scheduler would accept it.")
    _show(text, profile, submitted, as_json)


def _environment(
    name: str, site: "Site", *, must_exist: bool, may_write: bool
) -> "tuple[Entry, Path, Path]":
    """A script can be written ahead, or on a laptop, for an entry that is not created yet."""
    from envkit.activation.gpu_guard import GUARD, guard_of
    from envkit.activation.runner import require_activatable
    from envkit.envs.catalog import find
    from envkit.envs.prefix import Prefix
    from envkit.sites.storage import choose_prefix

    try:
        record = find(name)
    except UsageError:
        entry = next((each for each in options.the_matrix().entries if each.name == name), None)
        if must_exist or entry is None:
            raise
        path = Prefix(choose_prefix(None, site).path).environment(name)
        output.warn(f"{name} is not created yet. The script expects it at {path}")
        return entry, path, path / GUARD
    require_activatable(record)
    return record.entry, record.path, guard_of(record, may_write=may_write)


def _show(script: str, site: "Site", submitted: "Submitted | None", as_json: bool) -> None:
    if as_json:
        output.print_json(
            {
                "site": site.name,
                "scheduler": site.scheduler,
                "script": script,
                "id": submitted and submitted.id,
                "log": submitted and submitted.log,
            }
        )
    elif submitted:
        output.note(
            f"Submitted. Its log will be {submitted.log}" if submitted.log else "Submitted."
        )
        typer.echo(submitted.id)
    else:
        typer.echo(os.fsencode(script), nl=False)
