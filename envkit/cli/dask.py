"""envkit dask"""

import typer

from envkit.cli import job_options, options, output


def dask(
    name: options.OptionalName = None,
    site: options.SiteOption = None,
    gpus: job_options.Gpus = None,
    gpu_type: job_options.GpuType = None,
    cpus: job_options.Cpus = None,
    time: job_options.Time = None,
    memory: job_options.Memory = None,
    partition: job_options.Partition = None,
    qos: job_options.Qos = None,
    account: job_options.Account = None,
    log_directory: job_options.LogDirectory = None,
    directives: job_options.Directives = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Set what each Dask worker asks the scheduler for.

    For SLURMCluster() and SGECluster(). `create` has already written the site's defaults.
    """
    from envkit.activation.runner import require_activatable
    from envkit.jobs.dask import configure, jobqueue_version, settings_path
    from envkit.sites.schedulers.job import JobOptions

    record = options.chosen_environment(name)
    require_activatable(record)
    wishes = JobOptions(
        gpus=gpus,
        gpu_type=gpu_type,
        cpus=cpus,
        time=time,
        memory=memory,
        partition=partition,
        qos=qos,
        account=account,
        log_directory=log_directory,
        directives=directives or (),
    )
    profile = options.the_site(site)
    text, warnings = configure(record, profile, options.the_matrix(), wishes, dry_run=dry_run)
    for warning in warnings:
        output.warn(warning)
    if not jobqueue_version(record) and not record.has_module_framework:
        output.warn(f"It has no dask-jobqueue yet: envkit add {record.name} dask-jobqueue")
    if as_json:
        output.print_json({"path": settings_path(record), "settings": text, "written": not dry_run})
    else:
        typer.echo(text, nl=False)
        output.note(f"{'Would write' if dry_run else 'Wrote'} {settings_path(record)}")
