"""Define `envkit clean`."""

from envkit.cli import options, output
from envkit.cli.progress import Lines
from envkit.cli.schemas.environments import Cleaned
from envkit.progress import size_text
from envkit.workflows import clean as workflow


def clean(
    prefix: options.PrefixOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Delete package caches and abandoned builds. Environments keep working.

    Without --prefix: on the default prefixes, and wherever you have an environment.
    """
    freed = workflow.clean(prefix, Lines(), dry_run=dry_run)
    if as_json:
        output.print_json([Cleaned(prefix=path, bytes=size) for path, size in freed.items()])
        return
    for path, size in freed.items():
        output.say(f"{'Would free' if dry_run else 'Freed'} {size_text(size)} in {path}")
    if not freed:
        output.say("There is nothing of envkit's to clean. Is it under another --prefix?")
