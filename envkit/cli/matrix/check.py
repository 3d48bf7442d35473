"""Define `envkit matrix check`."""

from typing import Annotated

import typer

from envkit.cli import options, output
from envkit.cli.schemas.matrix import check_document
from envkit.compat.matrix import load_configured_matrix
from envkit.compat.platforms import platform_for
from envkit.compat.selection import EntryCheck, nodes_text
from envkit.compat.verdict import Level

LABELS = {Level.WORKS: "ok", Level.CAVEAT: "caveat", Level.UNKNOWN: "unknown", Level.FAILS: "fails"}


def check(
    entry_name: Annotated[
        str, options.entry_argument("The entry to check, like tf-2.4-gpu, or a family: tf-gpu.")
    ],
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    glibc: options.Glibc = None,
    site: options.SiteOption = None,
    platform: options.PlatformOption = None,
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """Check whether an entry runs on a GPU and driver. Exits 1 if it fails.

    The answer comes from tables: nothing is installed or run. With no --gpu, --driver or --glibc,
    it is for this machine's GPUs, or else for the site's.
    """
    from envkit.workflows.matrix import check_compatibility

    target = options.parse_target(gpu, driver, glibc)
    # An entry that Arm lacks is judged as it is, so that the answer is a verdict.
    chosen = load_configured_matrix(matrix, platform_for(platform, target.gpus))
    if platform is None and not chosen.has(entry_name):
        chosen = load_configured_matrix(matrix)
    result = check_compatibility(
        chosen,
        entry_name,
        target,
        lambda: options.choose_site(site),
        is_site_named=bool(site),
    )
    if as_json:
        output.print_json(check_document(result))
    else:
        _print_check(result)
    if result.verdict.level == Level.FAILS:
        raise typer.Exit(1)


def _print_check(result: EntryCheck) -> None:
    nodes = nodes_text(result.nodes) or "this machine"
    output.say(f"{result.entry.name} on {nodes}: {result.verdict.level}")
    output.print_fields([(f"  {LABELS[level]}", text) for level, text in result.verdict.reasons])
    if result.advice:
        output.say(result.advice)
