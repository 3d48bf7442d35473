"""envkit site"""

from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output
from envkit.errors import EnvkitError

if TYPE_CHECKING:
    from envkit.sites.profile import Partition, Storage

app = typer.Typer()


@app.callback(invoke_without_command=True)
def here(
    context: typer.Context, site: options.SiteOption = None, as_json: options.Json = False
) -> None:
    """Show this cluster's profile, list the others, or draft one."""
    if not options.has_subcommand(context):
        show(site, as_json)


@app.command()
def show(
    site: Annotated[
        str | None, typer.Argument(metavar="NAME|FILE", help="Default: the site that you are on.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show a profile: its storage, partitions and GPUs."""
    import msgspec

    from envkit.sites.observations import observations
    from envkit.sites.recognition import find_site
    from envkit.sites.storage import default_prefixes
    from envkit.sites.survey import surveyed

    found = find_site(site)
    profile, seen = surveyed(found.site), observations(found.site)
    prefix = default_prefixes(profile)[0]
    if as_json:
        facts = {"reason": found.reason, "default_prefix": prefix.path, "seen": seen}
        output.print_json(msgspec.structs.asdict(profile) | facts)
        return
    output.print_fields(
        [
            ("Site", f"{profile.name} ({profile.title})" + (f": {found.reason}" * (site is None))),
            ("Scheduler", profile.scheduler),
            ("Prefix", f"{prefix.path} ({prefix.source})"),
            ("Kind", profile.kind),
            *((f"Storage {role}", _storage_text(each)) for role, each in profile.storage.items()),
            *((f"Partition {name}", _partition_text(p)) for name, p in profile.partition.items()),
            ("GPU jobs go to", len(profile.partition) > 1 and profile.jobs.gpu_partition),
            ("Account", profile.jobs.account),
            ("QOS", profile.jobs.qos),
            ("Modules", " ".join(profile.modules.load)),
            *(("Seen", f"{each.target}, on {each.host}, {each.date}") for each in seen),
            *(("Note", note) for note in profile.notes),
            ("As of", not profile.is_generic and profile.as_of),
            ("From", "; ".join(profile.sources)),
        ]
    )


@app.command("list")
def list_sites(as_json: options.Json = False) -> None:
    """List the shipped profiles."""
    from envkit.sites.loading import load_site, shipped_names

    rows = [
        {"name": site.name, "title": site.title, "scheduler": site.scheduler, "as_of": site.as_of}
        for site in map(load_site, shipped_names())
    ]
    if as_json:
        output.print_json(rows)
    else:
        headings = [key.upper().replace("_", " ") for key in rows[0]]
        output.print_table([headings, *([*map(str, row.values())] for row in rows)])


@app.command()
def detect(
    save: Annotated[
        bool, typer.Option("--save", help="Keep it as your profile, which later commands use.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Draft a profile from what this cluster tells of itself."""
    import os

    from envkit.sites.draft import draft_site, draft_text
    from envkit.sites.recognition import saved_profile
    from envkit.system.files import write_atomically

    if save and os.path.lexists(saved_profile()):
        raise EnvkitError(
            f"{saved_profile()} exists, and was left alone.", "Edit it, or remove it."
        )
    site = draft_site()
    if save and not dry_run:
        write_atomically(saved_profile(), draft_text(site).encode())
    if as_json:
        output.print_json(site)
    else:
        typer.echo(draft_text(site), nl=False)
    if save:
        output.note(f"{'Would save' if dry_run else 'Saved'} it as {saved_profile()}")


def _storage_text(storage: "Storage") -> str:
    place = storage.directory or f"{storage.spellings[0]} (not set here)"
    return f"{place}; the site {storage.purge_rule}" if storage.purge_days else str(place)


def _partition_text(partition: "Partition") -> str:
    kinds = [k.model if k.label == k.model else f"{k.model} ({k.label})" for k in partition.gpus]
    limit = f"; up to {partition.max_time}" if partition.max_time else ""
    return (", ".join(kinds) or "no GPUs") + limit
