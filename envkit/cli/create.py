"""envkit create"""

import time
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import options, output


def create(
    entry: Annotated[
        str | None,
        options.entry_argument("Like tf-2.4-gpu. tf-gpu or torch-gpu is the newest that fits."),
    ] = None,
    prefix: options.PrefixOption = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Default: the entry's name.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="conda|venv|target",
            help="Default: the site's, else conda where CUDA comes from conda-forge, else venv.",
        ),
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Another Python that the entry supports.")
    ] = None,
    packages: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PKG", help="One more package. May be repeated."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            metavar="FILE",
            help="A project's requirements.txt, environment.yml, pyproject.toml or conda-lock.yml, "
            "or an exported lock or bundle. ENTRY may then be left out.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse, rather than change what the file asks for.")
    ] = False,
    cuda: Annotated[
        str | None,
        typer.Option(
            metavar="bundled|modules",
            help="Download CUDA (the default), or use the site's modules.",
        ),
    ] = None,
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--module",
            metavar="MODULE",
            help="Load it on activation, and use its Python. With --kind target, its TensorFlow "
            "too, and ENTRY may be left out. May be repeated.",
        ),
    ] = None,
    site: options.SiteOption = None,
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Build it although the matrix says that it fails.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Rebuild. The old one stays until the new one passes.")
    ] = False,
    slim: Annotated[
        bool, typer.Option("--slim", help="No headers, static libraries or test data.")
    ] = False,
    shared: Annotated[
        bool, typer.Option("--shared", help="Let your group adopt it, read-only.")
    ] = False,
    no_keras_link: Annotated[
        bool, typer.Option("--no-keras-link", help="Do not link ~/.keras to the prefix.")
    ] = False,
    matrix: options.MatrixFiles = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Build an environment, and prove that it loads."""
    from envkit.cli import create_report
    from envkit.planning.existing import is_already_done, predecessor
    from envkit.planning.plan import Request, make_plan
    from envkit.sites.node import require_linux_x86_64
    from envkit.sites.targets import nodes_for

    started = time.monotonic()
    require_linux_x86_64()
    profile = options.the_site(site)
    request = Request(
        entry=entry,
        site=profile,
        nodes=nodes_for(options.parse_target(gpu, driver), profile, is_site_named=bool(site)),
        prefix=prefix,
        name=name,
        kind=kind,
        python=python,
        packages=packages or (),
        file=file,
        strict=strict,
        modules=modules or (),
        cuda=cuda,
        force=force,
        anyway=anyway,
        shared=shared,
        slim=slim,
    )
    plan = make_plan(request, options.the_matrix(matrix))
    old = predecessor(plan)
    is_done = is_already_done(plan, old)
    create_report.announce(plan, is_done)
    replaced = old.path if old and not is_done and old.path.exists() else None
    if replaced:
        fate = "stays for running jobs until `envkit clean`" if old and old.shared else "is deleted"
        output.note(f"This replaces {replaced}. Once the new one has passed, the old one {fate}.")
    if dry_run:
        create_report.show_plan(plan, is_done, replaced, as_json)
        return

    from envkit.cli.dask import configure_by_default
    from envkit.cli.progress import showing_progress
    from envkit.keras.directory import link_if_absent
    from envkit.workflows import create as workflow

    with showing_progress() as progress:
        created = workflow.create(plan, progress)
    if not no_keras_link and not created.record.shared:
        is_fine, text = link_if_absent(plan.layout.keras)
        (output.note if is_fine else output.warn)(text)
    if created.built:
        configure_by_default(created.record, profile)
    create_report.show_result(plan, created, time.monotonic() - started, as_json)
