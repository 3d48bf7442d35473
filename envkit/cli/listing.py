"""Define `envkit list`."""

from msgspec import structs

from envkit.cli import options, output
from envkit.cli.schemas.environments import Published, Summary
from envkit.envs.catalog import everything, published

HEADINGS = ("NAME", "ENTRY", "KIND", "STATE", "PATH")


def list_environments(as_json: options.Json = False) -> None:
    """List your environments."""
    records = everything(lambda error: output.warn(f"{error.message} {error.hint}"))
    summaries = [Summary.from_record(record) for record in records]
    own = {each.path for each in summaries}
    of_site = [Summary.from_record(each) for each in published() if each.path not in own]
    if as_json:
        marked = [Published(**structs.asdict(each), published=True) for each in of_site]
        output.print_json([*summaries, *marked])
        return
    if summaries:
        _print_table(summaries)
    else:
        output.say("You have no environment yet. `envkit create tf-gpu` makes one.")
    if of_site:
        output.say("\nPublished by your site, to use by name or to `envkit adopt`:")
        _print_table(of_site)


def _print_table(summaries: list[Summary]) -> None:
    rows = [(s.name, s.entry, s.kind, s.state, str(s.path)) for s in summaries]
    output.print_table([HEADINGS, *rows])
