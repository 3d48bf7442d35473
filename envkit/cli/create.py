"""envkit create"""

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.envs.create import Created
    from envkit.envs.module_plan import ModulePlan
    from envkit.envs.plan import Plan


def create(
    entry: Annotated[
        str | None,
        options.entry_argument("Like tf-2.4-gpu. tf-gpu is the newest that fits the GPUs."),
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
        typer.Option("--with", metavar="PKG", help="One more package from PyPI. May be repeated."),
    ] = None,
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
    no_keras_link: Annotated[
        bool, typer.Option("--no-keras-link", help="Do not link ~/.keras to the prefix.")
    ] = False,
    matrix: options.MatrixFiles = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Build an environment, and prove that it loads."""
    from envkit.envs.plan import Request, is_already_done, make_plan, predecessor
    from envkit.sites.node import require_linux_x86_64
    from envkit.sites.targets import nodes_for

    started = time.monotonic()
    require_linux_x86_64()
    profile = options.the_site(site)
    request = Request(
        entry=entry,
        site=profile,
        nodes=nodes_for(options.told_target(gpu, driver), profile, is_site_named=bool(site)),
        prefix=prefix,
        name=name,
        kind=kind,
        python=python,
        packages=packages or (),
        modules=modules or (),
        cuda=cuda,
        force=force,
        anyway=anyway,
    )
    plan = make_plan(request, options.the_matrix(matrix))
    old = predecessor(plan)
    is_done = is_already_done(plan, old)
    _announce(plan, is_done)
    replaced = old.path if old and not is_done and old.path.exists() else None
    if replaced:
        output.note(f"This replaces {replaced}, which is deleted once the new one has passed.")
    if dry_run:
        _show_plan(plan, is_done, replaced, as_json)
        return

    from envkit.cli.bars import showing_progress
    from envkit.cli.dask import configure_by_default
    from envkit.envs import create as workflow
    from envkit.envs.keras_dir import link_if_absent

    with showing_progress() as progress:
        created = workflow.create(plan, progress)
    if not no_keras_link:
        is_fine, text = link_if_absent(plan.layout.keras)
        (output.note if is_fine else output.warn)(text)
    if created.proof:
        configure_by_default(created.record, profile)
    _show_result(plan, created, time.monotonic() - started, as_json)


def _announce(plan: "Plan", is_done: bool) -> None:
    from envkit.compat.choosing import nodes_text
    from envkit.compat.verdict import Level
    from envkit.sites.storage import purge_warning

    choice, nodes = plan.choice, plan.request.nodes
    is_known = nodes.are_known and (plan.build.is_gpu or not nodes.are_the_sites)
    if not plan.prefix.is_explicit:
        output.note(f"Prefix: {plan.prefix.path} ({plan.prefix.source})")
        if not is_done:
            options.warn_if_at_home(plan.prefix.path)
    if not is_done and (purge := purge_warning(plan.prefix.path, plan.request.site)):
        output.warn(purge)
    if plan.modules:
        _announce_modules(plan, plan.modules)
    if choice.was_picked:
        hint = "; name your GPUs with --gpu and --driver to be sure that it fits them"
        fits = f" for {plan.request.site.title}'s GPUs: " if nodes.are_the_sites else " that fits "
        reason = fits + nodes_text(nodes.targets) if is_known else hint * plan.build.is_gpu
        output.note(f"Chose {plan.build.name}, the newest{reason}.")
    if is_known and choice.verdict.level != Level.WORKS:
        for reason in choice.verdict.deciding:
            output.warn(reason)
    if choice.without_caveat:
        output.note(f"{choice.without_caveat.name} is the newest without a caveat.")


def _announce_modules(plan: "Plan", modules: "ModulePlan") -> None:
    from envkit.sites.module_names import is_cuda, is_cudnn

    output.note(f"Modules: {' '.join(modules.loaded.names) or 'none'}")
    if modules.framework:
        output.note(f"They have {plan.build.title}; only what they lack is installed.")
    if modules.cuda:
        stack = modules.cuda.stack
        output.note(f"Their CUDA {stack.cuda} and cuDNN {stack.cudnn} load.")
    elif plan.build.is_gpu and any(is_cuda(name) or is_cudnn(name) for name in modules.asked):
        output.warn("envkit's own CUDA comes before the modules'. To use theirs: --cuda modules.")


def _described(plan: "Plan") -> dict[str, object]:
    return {
        "entry": plan.build.name,
        "name": plan.name,
        "kind": plan.kind,
        "path": plan.path,
        "python": plan.python,
        "packages": plan.packages,
        "changes": [],
        "site": plan.request.site.name,
        "modules": plan.modules.loaded.names if plan.modules else [],
    }


def _show_plan(plan: "Plan", is_done: bool, replaced: Path | None, as_json: bool) -> None:
    from envkit.envs.footprint import needed
    from envkit.progress import size_text

    size, inodes = needed(plan)
    if as_json:
        output.print_json(_described(plan) | {"exists": is_done, "replaces": replaced})
    elif is_done:
        output.say(f"{plan.name} is already at {plan.path}; nothing would be done.")
    else:
        output.say(f"Would create {plan.name}.")
        output.print_fields(
            [
                ("Entry", f"{plan.build.name} ({plan.build.title}, Python {plan.python})"),
                ("Kind", plan.kind),
                ("Path", str(plan.path)),
                ("Modules", plan.modules and " ".join(plan.modules.loaded.names)),
                ("With", ", ".join(plan.packages)),
                ("Needs", f"about {size_text(size)} and {inodes:,} inodes"),
            ]
        )


def _show_result(plan: "Plan", created: "Created", seconds: float, as_json: bool) -> None:
    from envkit.cli.activate import source_command, users_shell

    record = created.record
    if as_json:
        actual = {"kind": record.kind, "python": record.python, "packages": record.requested}
        actual["modules"] = record.modules.loaded if record.modules else ()
        output.print_json(_described(plan) | actual | {"created": created.proof is not None})
        return
    if created.proof:
        output.say(created.proof)
        output.say(f"Created {record.name} ({record.kind}) in {seconds:.0f} s at {record.path}")
    else:
        output.say(f"{record.name} is already at {record.path}; --force rebuilds it.")
    typer.echo(f"\nNext:\n  {source_command(record, users_shell())}")
    typer.echo(f"  envkit doctor {shlex.quote(record.name)}")
