"""Define `envkit site` and its subcommands."""

from typing import Annotated

import typer
from msgspec import structs

from envkit.cli import options, output
from envkit.cli.findings import conclusion, print_finding
from envkit.cli.schemas import site as schemas
from envkit.cli.schemas.doctor import check_results
from envkit.registries.credentials import without_credentials
from envkit.sites.profile import GpuKind, Partition, Storage
from envkit.workflows import site as workflow

app = typer.Typer()
Profile = Annotated[
    str | None,
    typer.Argument(
        metavar="NAME|FILE",
        help="A shipped profile's name, or a file. Default: the site that you are on.",
    ),
]


@app.callback(invoke_without_command=True)
def show_this_site(
    context: typer.Context, site: options.SiteOption = None, as_json: options.Json = False
) -> None:
    """Show this cluster's profile, check it, list the others, or draft one."""
    if not options.has_subcommand(context):
        show(site, as_json)


@app.command()
def show(site: Profile = None, as_json: options.Json = False) -> None:
    """Show a profile: its storage, partitions and GPUs."""
    description = workflow.describe_site(site)
    if as_json:
        output.print_json(
            schemas.ShownSite(
                **structs.asdict(description.site),
                reason=description.reason,
                default_prefix=description.default_prefix.path,
                seen=description.observations,
                origins=description.origins,
            )
        )
    else:
        _print_description(description, with_reason=site is None)


@app.command()
def check(site: Profile = None, as_json: options.Json = False) -> None:
    """Check a profile against the scheduler and the storage here.

    Exits 1 if a check fails, and 2 if the profile cannot be read.
    """
    profile, findings = workflow.check_site(site)
    is_ok = all(each.status != "fail" for each in findings)
    if as_json:
        results = check_results(findings)
        output.print_json(schemas.CheckedSite(ok=is_ok, site=profile.name, findings=results))
    else:
        for finding in findings:
            print_finding(finding, None, verbose=False)
        output.say(f"\n{conclusion(findings)}")
    raise typer.Exit(0 if is_ok else 1)


@app.command("list")
def list_sites(as_json: options.Json = False) -> None:
    """List the shipped profiles, and the one in use."""
    sites = [
        schemas.ListedSite(name=s.name, title=s.title, scheduler=s.scheduler, as_of=s.as_of)
        for s in workflow.listed_sites()
    ]
    if as_json:
        output.print_json(sites)
    else:
        rows = [(site.name, site.title, site.scheduler, str(site.as_of or "-")) for site in sites]
        output.print_table([("NAME", "TITLE", "SCHEDULER", "AS OF"), *rows])


@app.command()
def detect(
    save: Annotated[
        bool, typer.Option("--save", help="Keep it as your profile, which later commands use.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Draft a profile by examining this cluster."""
    draft = workflow.detect_site(save=save, dry_run=dry_run)
    if as_json:
        output.print_json(draft.site)
    else:
        typer.echo(draft.text, nl=False)
    if save:
        output.note(f"{'Would save' if dry_run else 'Saved'} it as {draft.path}")


def _print_description(description: workflow.SiteDescription, *, with_reason: bool) -> None:
    site, prefix, seen = description.site, description.default_prefix, description.observations
    heading = f"{site.name} ({site.title})"
    if with_reason:
        heading += f": {description.reason}"
    output.print_fields(
        [
            ("Site", heading),
            ("Scheduler", site.scheduler),
            ("Prefix", f"{prefix.path} ({prefix.source})"),
            ("Kind", site.kind),
            ("Packed", "yes" if site.packed else None),
            *(
                (f"Mirror {key}", each and without_credentials(each))
                for key, each in structs.asdict(site.mirrors).items()
            ),
            ("Published", ", ".join(site.published)),
            ("Support", site.support),
            *((f"Storage {role}", _storage_text(each)) for role, each in site.storage.items()),
            *((f"Partition {name}", _partition_text(p)) for name, p in site.partition.items()),
            ("GPU jobs go to", site.jobs.gpu_partition if len(site.partition) > 1 else None),
            ("Account", site.jobs.account),
            ("QOS", site.jobs.qos),
            ("Modules", " ".join(site.modules.load)),
            *(("Seen", f"{each.target}, on {each.host}, {each.date}") for each in seen),
            *(("Note", note) for note in site.notes),
            ("As of", None if site.is_generic else site.as_of),
            ("From", "; ".join(site.sources)),
        ]
    )
    _print_origins(description.origins)


def _print_origins(origins: dict[str, str]) -> None:
    """List the keys that each file, and the scheduler, has decided."""
    for origin in dict.fromkeys(origins.values()):
        keys = (key for key in origins if origins[key] == origin)
        if len(set(origins.values())) == 1:
            output.say(f"\nAll values are from {origin}.")
        else:
            typer.echo(f"\nSet by {origin}:\n{output.wrapped(', '.join(keys), '  ')}")


def _storage_text(storage: Storage) -> str:
    text = str(storage.directory or f"{storage.spellings[0]} (not set here)")
    if storage.purge_days:
        text += f"; the site {storage.purge_rule}"
    return text


def _partition_text(partition: Partition) -> str:
    text = ", ".join(map(_gpu_text, partition.gpus)) or "no GPUs"
    if partition.max_time:
        text += f"; up to {partition.max_time}"
    return text


def _gpu_text(kind: GpuKind) -> str:
    return kind.model if kind.label == kind.model else f"{kind.model} ({kind.label})"
