"""Define `envkit list`."""

from envkit.cli import options, output
from envkit.cli.schemas.environments import Summary
from envkit.envs.catalog import everything

HEADINGS = ("NAME", "ENTRY", "KIND", "STATE", "PATH")


def list_environments(as_json: options.Json = False) -> None:
    """List your environments."""
    records = everything(lambda error: output.warn(f"{error.message} {error.hint}"))
    summaries = [Summary.from_record(record) for record in records]
    if as_json:
        output.print_json(summaries)
    elif summaries:
        rows = [(s.name, s.entry, s.kind, s.state, str(s.path)) for s in summaries]
        output.print_table([HEADINGS, *rows])
    else:
        output.say("You have no environment yet. `envkit create tf-gpu` makes one.")
