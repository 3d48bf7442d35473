"""envkit keras"""

from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.keras.directory import Change

app = typer.Typer()


@app.callback(invoke_without_command=True)
def status(context: typer.Context, as_json: options.Json = False) -> None:
    """Show or move ~/.keras, or fetch data sets into it."""
    if not options.has_subcommand(context):
        from envkit.keras.directory import Change

        _show(Change(), False, as_json)


@app.command()
def link(
    prefix: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Default: your environment's prefix, else as for create."),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Move ~/.keras to PREFIX/.keras and link it, or mend the link."""
    from envkit.envs import catalog
    from envkit.envs.prefix import Prefix
    from envkit.keras import directory as keras_dir
    from envkit.sites.storage import choose_prefix, home_warning

    found = catalog.active_or_newest() if prefix is None else None
    layout = found[0].layout if found else Prefix(choose_prefix(prefix).path)
    change = keras_dir.link(layout.keras, is_explicit=prefix is not None, dry_run=dry_run)
    if prefix is None and change.actions and (warning := home_warning(layout.path)):
        output.warn(warning)
    _show(change, dry_run, as_json)


@app.command()
def unlink(
    no_copy: Annotated[
        bool, typer.Option("--no-copy", help="Only remove the link; bring no files home.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Make ~/.keras a folder again. The prefix keeps its copy."""
    from envkit.keras import directory as keras_dir

    _show(keras_dir.unlink(copy_back=not no_copy, dry_run=dry_run), dry_run, as_json)


@app.command()
def prefetch(
    datasets: Annotated[
        list[str], typer.Argument(metavar="DATASET...", help="Like mnist or cifar10.")
    ],
    name: Annotated[
        str | None,
        typer.Option("--env", metavar="NAME", help="Whose Keras. Default: active, else newest."),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Fetch Keras data sets now, for jobs on nodes without a network."""
    from envkit.cli.progress import Lines
    from envkit.keras import prefetch as workflow

    record = options.chosen_environment(name)
    directory = workflow.datasets_directory(record, Lines(), dry_run=dry_run)
    output.note(
        f"{'Would fetch' if dry_run else 'Fetching'} {', '.join(datasets)} into {directory}"
    )
    new = [] if dry_run else workflow.prefetch(record, datasets, directory)
    if as_json:
        output.print_json({"path": directory, "datasets": datasets, "fetched": new})
    elif not dry_run:
        output.say(f"Fetched {', '.join(p.name for p in new)}." if new else "It was all there.")


def _show(change: "Change", dry_run: bool, as_json: bool) -> None:
    from envkit.keras.directory import keras_dir

    now = keras_dir()
    if as_json:
        state = {"path": now.path, "state": now.state, "target": now.target}
        output.print_json(state | {"actions": change.actions, "displaced": change.displaced})
        return
    for action in change.actions:
        output.say(f"{'Would' if dry_run else 'Done'}: {action[0].lower()}{action[1:]}")
    for path in change.displaced:
        output.warn(f"Both places have that name. The prefix's is kept as {path}")
    if not (dry_run and change.actions):
        output.say(f"{now}.")
