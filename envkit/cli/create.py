"""Define `envkit create`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from envkit.cli import create_report, options
from envkit.cli.progress import showing_progress
from envkit.compat.matrix import load_configured_matrix
from envkit.compat.platforms import platform_for
from envkit.planning.plan import Request
from envkit.projects.dating import parse_date
from envkit.projects.requested import SourceOptions
from envkit.sites.targets import nodes_for
from envkit.workflows import create as workflow


def create(
    entry: Annotated[
        str | None,
        options.entry_argument(
            "Framework release to install, like tf-2.4-gpu or torch-2.5.0-gpu. "
            "tf-gpu, torch-gpu or jax-gpu is the newest that fits."
        ),
    ] = None,
    prefix: options.PrefixOption = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Name of the environment. Default: the entry's name."
        ),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="conda|venv|target",
            help="Kind of environment. Default: from the site profile, else conda where CUDA "
            "comes from conda-forge, else venv.",
        ),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="Python version, one that the entry supports. Default: the entry's.",
        ),
    ] = None,
    packages: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PKG", help="Another package to install. May be repeated."),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            "--without",
            metavar="PKG",
            help="A package of the project to leave out. May be repeated.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            metavar="PATH",
            help="A project's folder; one of its files, like requirements.txt, environment.yml, "
            "setup.py or uv.lock; or an exported lock or bundle. ENTRY may then be left out.",
        ),
    ] = None,
    extras: Annotated[
        list[str] | None,
        typer.Option(
            "--extra",
            metavar="NAME",
            help="An optional group of the project to install too. May be repeated.",
        ),
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="Choose unpinned packages as on that day, like 2021-06-30 or today. "
            "Default: when the project last changed its dependencies.",
        ),
    ] = None,
    conda: options.Conda = None,
    build_tools: options.BuildTools = False,
    extra_indexes: options.ExtraIndexes = None,
    find_links: options.FindLinks = None,
    no_file_indexes: options.NoFileIndexes = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse, rather than change what the file asks for.")
    ] = False,
    cuda: Annotated[
        str | None,
        typer.Option(
            metavar="bundled|modules",
            help="Download CUDA, or use the site's modules. "
            "Default: from the site profile, else bundled.",
        ),
    ] = None,
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--module",
            metavar="MODULE",
            help="Module to load on activation, and take Python from. With --kind target, its "
            "framework is used too, and ENTRY may be left out. May be repeated.",
        ),
    ] = None,
    site: options.SiteOption = None,
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    platform: options.PlatformOption = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Build it although the matrix says that it fails.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Rebuild. The old one stays until the new one passes.")
    ] = False,
    slim: Annotated[
        bool, typer.Option("--slim", help="Leave out headers, static libraries and test data.")
    ] = False,
    packed: Annotated[
        bool | None,
        typer.Option(
            "--packed/--no-packed",
            help="Keep it in one image, for storage that is slow with many files or counts them. "
            "Default: from the site profile, else not.",
            show_default=False,
        ),
    ] = None,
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
    started = time.monotonic()
    profile = options.choose_site(site)
    nodes = nodes_for(options.parse_target(gpu, driver), profile, is_site_named=bool(site))
    chosen = platform_for(platform, nodes.gpus)
    request = Request(
        entry=entry,
        site=profile,
        nodes=nodes.on(chosen),
        prefix=prefix,
        name=name,
        kind=kind,
        python=python,
        packages=packages or (),
        without=without or (),
        file=file,
        strict=strict,
        modules=modules or (),
        cuda=cuda,
        force=force,
        anyway=anyway,
        shared=shared,
        slim=slim,
        packed=packed,
        sources=SourceOptions(conda or (), extra_indexes or (), find_links or (), no_file_indexes),
        build_tools=build_tools,
        extras=extras or (),
        as_of=None if as_of is None else parse_date(as_of),
    )
    plan, decision = workflow.plan_create(request, load_configured_matrix(matrix, chosen))
    create_report.announce(plan, decision)
    if dry_run:
        create_report.show_plan(plan, decision, as_json)
        return
    with showing_progress() as progress:
        result = workflow.create(plan, progress, link_keras=not no_keras_link)
    create_report.show_result(plan, decision, result, time.monotonic() - started, as_json)
