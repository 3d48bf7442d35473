"""envkit repair"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.envs.record import EnvRecord

MAX_SHOWN = 5
MAX_LISTED = 1000


def repair(
    name: options.OptionalName = None,
    prefix: Annotated[
        str | None, typer.Option("--prefix", metavar="DIR", help="Move it to this prefix.")
    ] = None,
    bundle: Annotated[
        Path | None,
        typer.Option("--bundle", metavar="FILE", help="An exported bundle, for no network."),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Restore missing or altered files, as after a purge."""
    from envkit.sites.node import require_linux_x86_64

    require_linux_x86_64()
    result = repair_record(options.chosen_environment(name), prefix, bundle, dry_run=dry_run)
    if as_json:
        output.print_json(result)


def repair_record(
    record: "EnvRecord", prefix: str | None = None, bundle: Path | None = None, *, dry_run: bool
) -> dict[str, object]:
    from envkit.cli.progress import showing_progress
    from envkit.sites.storage import choose_prefix
    from envkit.system.files import is_same_place
    from envkit.workflows import repair as repairing

    place = Path(record.prefix) if prefix is None else choose_prefix(prefix).path
    is_moving = not is_same_place(place, record.prefix)
    damage = repairing.damage_of(record)
    if record.state == "purged":
        output.note(f"{record.name} is purged.")
    else:
        output.note(f"{record.name} has {damage or 'every file, each with its recorded sum'}.")
        for file in [*damage.altered, *damage.missing, *damage.outdated][:MAX_SHOWN]:
            output.note(f"  {file}")
    saved, is_needed = None, bool(damage) or is_moving
    if is_needed and not dry_run:
        with showing_progress() as progress:
            repaired = repairing.repair(
                record, damage, place, bundle and bundle.absolute(), progress
            )
        record, saved = repaired.record, repaired.saved
        _finish(record)
        output.note(f"Restored {record.name} at {record.path}")
        if saved:
            output.note(f"The files as they had been altered are kept in {saved}")
    elif is_needed:
        output.note(f"Would restore it on {place}")
    return {
        "name": record.name,
        "path": record.path,
        "missing": damage.missing[:MAX_LISTED],
        "altered": damage.altered[:MAX_LISTED],
        "repaired": is_needed and not dry_run,
        "saved": saved,
    }


def _finish(record: "EnvRecord") -> None:
    from envkit.cli.dask import configure_by_default
    from envkit.jobs.dask import settings_path
    from envkit.keras.directory import keras_dir

    if (
        not settings_path(record).exists()
        or os.fsencode(record.path) not in settings_path(record).read_bytes()
    ):
        configure_by_default(record, options.the_site(None))
    keras = keras_dir()
    if keras.state == "dangling" and keras.target == record.layout.keras.resolve():
        record.layout.keras.mkdir(exist_ok=True)
    elif keras.state == "dangling":
        output.warn(f"{keras}. To mend it: envkit keras link --prefix {record.prefix}")
