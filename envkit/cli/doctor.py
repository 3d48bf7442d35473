"""envkit doctor"""

from typing import Annotated

import typer

from envkit.cli import job_options, options, output
from envkit.cli.findings import conclusion, print_finding
from envkit.errors import UsageError


def doctor(
    name: options.OptionalName = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not import TensorFlow or train.")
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
    as_json: options.Json = False,
) -> None:
    """Check an environment, and train a small model on each GPU.

    Without NAME: the active environment, else your newest. Exits 1 if a check fails.
    """
    from envkit.jobs.request import Wishes
    from envkit.sites.node import require_linux_x86_64

    require_linux_x86_64()
    submit = submit or all_gpu_types or detach
    if submit and gpu and len(gpu) == 1 and not gpu_type:
        gpu_type, gpu = gpu[0], None
    wishes = Wishes(
        gpu_type=gpu_type,
        time=time,
        memory=memory,
        partition=partition,
        qos=qos,
        account=account,
        directives=directives or (),
    )
    mistakes = (
        (not submit and wishes != Wishes(), "A job's options need --submit."),
        (submit and collect, "--collect fetches an earlier --submit, and starts none."),
        (submit and (gpu or driver), "With --submit, the node tells its own GPU and driver."),
        (all_gpu_types and gpu_type, "--all-gpu-types and --gpu-type exclude each other."),
    )
    if mistake := next((text for is_made, text in mistakes if is_made), None):
        raise UsageError(mistake, "See `envkit doctor --help`.")
    if not submit and not collect:
        raise typer.Exit(_here(name, gpu, driver, quick, require_gpu, timeout, verbose, as_json))

    from envkit.cli import visit

    record = options.chosen_environment(name)
    if collect:
        raise typer.Exit(visit.collect_earlier(record, verbose, as_json))
    on_node = [f"--timeout={timeout}", *["--quick"] * quick]
    sent = visit.send(record, site, wishes, on_node, to_all_kinds=all_gpu_types, check=not no_check)
    if detach:
        raise typer.Exit(visit.leave(record, sent, as_json))
    raise typer.Exit(visit.wait_and_show(record, [sent], verbose, as_json))


def _here(
    name: str | None,
    gpu: list[str] | None,
    driver: str | None,
    quick: bool,
    require_gpu: bool,
    timeout: int,
    verbose: bool,
    as_json: bool,
) -> int:
    from envkit.compat.choosing import require_known_gpus
    from envkit.doctor.examine import examine, opened_case
    from envkit.envs import catalog

    told = options.told_target(gpu, driver)
    require_known_gpus(told)
    found = catalog.active_or_newest() if name is None else (catalog.find(name), "as named")
    record = found[0] if found else None
    tell = output.note if as_json else output.say
    if found:
        which = "" if name else f", {found[1]}"
        tell(f"Checking {found[0].name}{which}\nENV = {found[0].path}")
    with opened_case(
        record,
        options.the_matrix(),
        told,
        quick=quick,
        require_gpu=require_gpu,
        training_seconds=timeout,
    ) as case:
        for finding in examine(case):
            if not as_json:
                print_finding(finding, record, verbose)
        node = case.node
    is_ok = all(finding.status != "fail" for finding in case.findings)
    if as_json:
        environment = record and {"name": record.name, "path": record.path}
        output.print_json(
            {"ok": is_ok, "environment": environment, "findings": case.findings, "node": node}
        )
    else:
        output.say(f"\n{conclusion(case.findings)}")
    return 0 if is_ok else 1
