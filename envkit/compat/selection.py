"""Pick the entry to build for a target, or say why none will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from envkit.compat.entry import Entry
from envkit.compat.gpus import unknown_gpu_advice
from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Level, Target, Verdict, fitting, judge, judge_nodes
from envkit.compat.versions import numbers, series
from envkit.errors import EnvkitError, UsageError


@dataclass(frozen=True)
class Choice:
    entry: Entry
    verdict: Verdict
    was_picked: bool
    """The user named a family, like `tf-gpu`."""
    without_caveat: Entry | None
    """The newest of that family that plainly works, if the one picked does not."""


def newest_fitting(matrix: Matrix, typed: str, target: Target) -> Entry:
    """With no entry that fits, the newest stands in, and its verdict tells why."""
    return newest_for_nodes(matrix, typed, [target])


def alternatives(matrix: Matrix, entry: Entry, target: Target) -> list[Entry]:
    """The closest older and newer entries that run, and the closest with no caveat."""
    family = matrix.family(entry.family)
    release = numbers(series(entry.version))
    older = [b for b in reversed(family) if numbers(series(b.version)) < release]
    newer = [b for b in family if numbers(series(b.version)) > release]
    # Outwards from the entry, one step to each side at a time.
    ring = [b for pair in zip_longest(newer, older) for b in pair if b]
    runs = fitting(ring, target)
    plain = [b for b in runs if judge(b, target).level == Level.WORKS]
    wanted = fitting(older, target)[:1] + fitting(newer, target)[:1] + plain[:1]
    return [b for b in runs if b in wanted]


def gpu_counterpart(matrix: Matrix, entry: Entry, target: Target) -> Entry | None:
    """For a CPU entry: the same release for GPUs if that runs, else the newest that does."""
    runs = fitting(matrix.family(entry.family.replace("-cpu", "-gpu")), target)
    same_release = [other for other in runs if other.version == entry.version]
    return next(reversed(same_release or runs), None)


def advice(matrix: Matrix, entry: Entry, target: Target) -> str:
    others = alternatives(matrix, entry, target)
    if others:
        names = [
            other.name + ("" if judge(other, target).level == Level.WORKS else " (with a caveat)")
            for other in others
        ]
        text = f"The nearest entries that work: {', '.join(names)}."
    else:
        text = f"No {entry.family} entry works there."
    if target.gpus and all(judge(other, target).level != Level.WORKS for other in others):
        plain = _newest_of_other_frameworks(matrix, entry, target)
        if plain:
            text += f" Of other frameworks, these have no caveat there: {', '.join(plain)}."
    return text


def _newest_of_other_frameworks(matrix: Matrix, entry: Entry, target: Target) -> list[str]:
    """Name each other framework's newest GPU entry that plainly works."""
    newest: dict[str, Entry] = {}
    for other in fitting(matrix.entries, target):
        short = other.framework.short
        if short == entry.framework.short or judge(other, target).level != Level.WORKS:
            continue
        if short not in newest or numbers(other.version) > numbers(newest[short].version):
            newest[short] = other
    return [other.name for other in newest.values()]


def require_known_gpus(target: Target) -> None:
    for gpu in target.gpus:
        if gpu.architecture is None:
            raise UsageError(f"The GPU {gpu.name!r} is not known.", unknown_gpu_advice(gpu))


def newest_for_nodes(matrix: Matrix, typed: str, nodes: Sequence[Target]) -> Entry:
    """The newest of those that run on the most kinds of node."""
    return max(
        reversed(matrix.candidates(typed)),
        key=lambda entry: sum(len(fitting([entry], node)) for node in nodes),
    )


def advice_for_nodes(matrix: Matrix, entry: Entry, nodes: Sequence[Target]) -> str:
    return advice(matrix, entry, max(nodes, key=lambda n: len(alternatives(matrix, entry, n))))


def nodes_text(nodes: Sequence[Target]) -> str:
    return "; ".join(dict.fromkeys(map(str, nodes)))


def choose(
    matrix: Matrix, typed: str | None, entry: Entry, nodes: Sequence[Target], *, anyway: bool
) -> Choice:
    """Judge the `build` that `typed` has led to, on the kinds of node that it may be sent to."""
    candidates = matrix.candidates(typed) if typed else [entry]
    verdict = judge_nodes(entry, nodes)
    if verdict.level == Level.FAILS and not anyway:
        raise EnvkitError(
            f"{entry.name} does not work with {nodes_text(nodes)}. Nothing was downloaded.",
            f"{advice_for_nodes(matrix, entry, nodes)} To build it all the same, add --anyway.",
            "\n".join(verdict.deciding),
        )
    usable = [each for each in candidates if each.is_installable and each.name != entry.name]
    plain = [each for each in usable if judge_nodes(each, nodes).level == Level.WORKS]
    safer = plain[-1] if plain and verdict.level == Level.CAVEAT else None
    return Choice(entry, verdict, was_picked=len(candidates) > 1, without_caveat=safer)
