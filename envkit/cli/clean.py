"""Define `envkit clean`."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.progress import Lines
from envkit.cli.schemas.environments import Cleaned, KeptBuild
from envkit.progress import size_text, some_of
from envkit.workflows import clean as workflow


def clean(
    prefix: options.PrefixOption = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Also delete the builds of which envkit cannot tell whether a job uses them.",
        ),
    ] = False,
    set_aside: Annotated[
        bool,
        typer.Option("--set-aside", help="Also delete your own files that envkit has set aside."),
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.Yes = False,
) -> None:
    """Delete package caches and unused builds. Environments and running jobs keep working.

    Without --prefix: on the default prefixes, and wherever you have an environment.
    """
    cleanings = []
    for each in workflow.prefixes_to_clean(prefix):
        given_up = workflow.set_aside_on(each) if set_aside else []
        if given_up and not dry_run:
            output.confirm(f"Delete your own files in {some_of(given_up)}?", yes=yes)
        cleanings.append(
            workflow.clean(each, Lines(), dry_run=dry_run, force=force, also_delete=given_up)
        )
    if as_json:
        output.print_json([_document(each) for each in cleanings])
        return
    for cleaning in cleanings:
        _print_cleaning(cleaning, dry_run=dry_run)
    if not cleanings:
        output.say("There is nothing of envkit's to clean. Is it under another --prefix?")


def _document(cleaning: workflow.Cleaning) -> Cleaned:
    return Cleaned(
        prefix=cleaning.prefix,
        bytes=cleaning.freed_bytes,
        kept=KeptBuild.from_uses(cleaning.kept),
        set_aside=cleaning.set_aside,
    )


def _print_cleaning(cleaning: workflow.Cleaning, *, dry_run: bool) -> None:
    verb = "Would free" if dry_run else "Freed"
    output.say(f"{verb} {size_text(cleaning.freed_bytes)} in {cleaning.prefix}")
    for build, use in cleaning.kept.items():
        output.say(f"Kept the build {build.name}: {use.reason}.")
    if not all(use.is_certain for use in cleaning.kept.values()):
        output.say("If you know that nothing uses a build, --force deletes it.")
    if cleaning.set_aside:
        output.say(
            f"Your own files stay in {cleaning.set_aside[0].parent}; --set-aside deletes them."
        )
