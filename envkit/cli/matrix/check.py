"""envkit matrix check"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from envkit.cli import options, output

if TYPE_CHECKING:
    from envkit.compat.verdict import Target
    from envkit.sites.targets import Nodes

MARKS = {"works": "ok", "caveat": "caveat", "unknown": "unknown", "fails": "fails"}


def check(
    entry: Annotated[str, options.entry_argument("Like tf-2.4-gpu.")],
    gpu: options.Gpus = None,
    driver: options.DriverOption = None,
    glibc: options.Glibc = None,
    site: options.SiteOption = None,
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """Does an entry run on a GPU and driver? Exits 1 if it fails.

    The answer comes from tables: nothing is installed or run. With no --gpu, --driver or --glibc,
    it is for this machine's GPUs, or else for the site's.
    """
    from envkit.compat.selection import advice_for_nodes, alternatives, newest_for_nodes, nodes_text
    from envkit.compat.verdict import Level, judge, judge_nodes

    known = options.the_matrix(matrix)
    nodes = _nodes(options.parse_target(gpu, driver, glibc), site)
    build = newest_for_nodes(known, entry, nodes.targets)
    targets = nodes.for_build(build)
    verdict = judge_nodes(build, targets)
    nearest = [other.name for target in targets for other in alternatives(known, build, target)]
    fails = verdict.level == Level.FAILS
    if as_json:
        output.print_json(
            {
                "entry": build.name,
                "verdict": str(verdict.level),
                "reasons": [text for _, text in verdict.reasons],
                "nearest": list(dict.fromkeys(nearest)) if fails else [],
                **_described(targets),
                "nodes": [
                    _described([each]) | {"verdict": str(judge(build, each).level)}
                    for each in targets
                ],
            }
        )
    else:
        output.say(f"{build.name} on {nodes_text(targets) or 'this machine'}: {verdict.level}")
        output.print_fields([(f"  {MARKS[str(level)]}", text) for level, text in verdict.reasons])
        if fails:
            output.say(advice_for_nodes(known, build, targets))
    raise typer.Exit(int(fails))


def _nodes(told: "Target", site: str | None) -> "Nodes":
    from envkit.sites.observations import observations_path
    from envkit.sites.targets import Nodes, nodes_for, with_seen_driver

    if not told.has_gpu_or_driver and not told.glibc:
        return nodes_for(told, options.the_site(site), is_site_named=bool(site))
    # What is named is on another machine, so this one's glibc says nothing of it.
    may_be_seen = site or observations_path().exists()
    return Nodes((with_seen_driver(told, options.the_site(site)) if may_be_seen else told,))


def _described(targets: "Sequence[Target]") -> dict[str, object]:
    """A driver or glibc that the nodes do not share is left out."""
    gpus = dict.fromkeys(gpu for target in targets for gpu in target.gpus)
    drivers, glibcs = {each.driver for each in targets}, {each.glibc for each in targets}
    return {
        "gpus": [{"name": gpu.name, "capability": gpu.capability} for gpu in gpus],
        "driver": drivers.pop() if len(drivers) == 1 else None,
        "glibc": glibcs.pop() if len(glibcs) == 1 else None,
    }
