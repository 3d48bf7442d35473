"""From the lines that matched to causes, likeliest first."""

import contextlib
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envkit.compat.gpus import architecture_of
from envkit.compat.matrix import Matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.versions import is_older, numbers, series
from envkit.diagnosis.rules import Rule, causes, rules
from envkit.diagnosis.scan import Hit, Scanner
from envkit.registries.credentials import without_credentials

# Builds drop old GPUs and lack new ones. Below Turing, it is nearly always the first.
FIRST_LASTING_ARCHITECTURE = 75


@dataclass(frozen=True)
class Found:
    id: str
    summary: str
    evidence: str
    fix: str
    tell: str = ""
    """How to tell it from the others that leave the same message."""


@dataclass(frozen=True)
class Explanation:
    causes: list[Found]
    harmless: list[Found]
    gpu_used: bool | None
    gpu_evidence: str


def new_scanner() -> Scanner:
    return Scanner(rules().patterns)


def causes_in(text: str, matrix: Matrix) -> list[Found]:
    scanner = new_scanner()
    scanner.read(io.BytesIO(text.encode(errors="replace")), "")
    return explain(scanner, matrix).causes


def explain(scanner: Scanner, matrix: Matrix) -> Explanation:
    def hits_of(patterns: Iterable[str]) -> list[Hit]:
        return sorted(
            (hit for each in patterns for hit in scanner.hits[each]), key=lambda h: h.number
        )

    seen = {name: hits[0] for name, each in rules().sign.items() if (hits := hits_of(each))}
    signs = set(seen)
    calm = {each: hits_of(each.match) for each in rules().harmless if signs >= set(each.when)}
    calm_lines = {hit.line for hits in calm.values() for hit in hits}
    alarming = {r: [h for h in hits_of(r.match) if h.line not in calm_lines] for r in rules().rule}
    values = {k: v for hit in seen.values() for k, v in hit.values.items()}
    sonames = [
        h.values["soname"] for hits in alarming.values() for h in hits if "soname" in h.values
    ]
    signs |= _deduce(values, sonames, matrix)
    found: dict[str, Found] = {}
    for rule in _deciding([rule for rule, hits in alarming.items() if hits], signs):
        hit = alarming[rule][0]
        for cause in rule.causes:
            found.setdefault(cause, _found(cause, rule, hit, hit.values | values))
    harmless = [
        Found(each.id, each.summary, _shown(hits[0]), "Nothing.")
        for each, hits in calm.items()
        if hits
    ]
    return Explanation(list(found.values()), harmless, *_gpu_use(seen, list(found.values())))


def _deciding(matched: Sequence[Rule], signs: set[str]) -> list[Rule]:
    def applies(rule: Rule, present: set[str]) -> bool:
        return present >= set(rule.when) and not present & set(rule.unless)

    topics = {f"topic:{rule.topic}" for rule in matched if applies(rule, signs)}
    valid = sorted((r for r in matched if applies(r, signs | topics)), key=lambda r: -r.weight)
    highest = {rule.topic: rule.weight for rule in reversed(valid)}
    return [rule for rule in valid if rule.weight == highest[rule.topic]]


def _found(cause: str, rule: Rule, hit: Hit, values: dict[str, str]) -> Found:
    known, detail = causes()[cause], ""
    with contextlib.suppress(KeyError):
        detail = rule.detail.format_map(values)
    summary = f"{known.summary}. {detail}" if detail else known.summary
    return Found(cause, summary, _shown(hit), known.fix, known.tell if len(rule.causes) > 1 else "")


def _shown(hit: Hit) -> str:
    return without_credentials(str(hit))


def _gpu_use(seen: dict[str, Hit], found: list[Found]) -> tuple[bool | None, str]:
    if "gpu-used" in seen:
        return True, _shown(seen["gpu-used"])
    if "gpu-none" in seen:
        return False, _shown(seen["gpu-none"])
    for each in found:
        if causes()[each.id].no_gpu and "gpu-listed" not in seen:
            return False, each.evidence
    return None, _shown(seen["gpu-listed"]) if "gpu-listed" in seen else ""


def _deduce(values: dict[str, str], missing: Sequence[str], matrix: Matrix) -> set[str]:
    """The signs that take the matrix. Adds what rules' details may say to `values`."""
    signs = _deduce_cuda(values, missing, matrix)
    if "major" not in values:
        return signs
    capability = values["capability"] = f"{values['major']}.{values['minor']}"
    if architecture_of(capability) < FIRST_LASTING_ARCHITECTURE:
        signs.add("gpu-is-old")
    facts, cudas = nvidia().capability.get(capability), _cudas_with(values.get("opened"), matrix)
    # Within a major capability, a newer GPU runs an older toolkit's code.
    if facts and cudas and numbers(cudas[-1])[0] < numbers(facts.first_cuda)[0]:
        values["cuda"] = cudas[-1]
        signs |= {"gpu-outruns-cuda"} if numbers(capability) >= (8,) else set()
    return signs


def _deduce_cuda(values: dict[str, str], missing: Sequence[str], matrix: Matrix) -> set[str]:
    if not missing:
        return set()
    if "cudnn" in missing[0]:
        values["library"] = f"cuDNN {missing[0].rpartition('.')[2]}"
    elif cudas := _cudas_with(missing[0], matrix):
        values["library"] = f"CUDA {_span(cudas)}"
    toolkit = [set(_cudas_with(each, matrix)) for each in missing if "cudnn" not in each]
    opened = set(_cudas_with(values.get("opened"), matrix))
    known = [each for each in (*toolkit, opened) if each]
    wanted = sorted(set.intersection(*known), key=numbers) if any(toolkit) else []
    on_path = re.findall(
        r"cuda(?:core|toolkit)?[-/_]?v?([0-9]{1,2}\.[0-9])", values.get("path", ""), re.I
    )
    if not wanted or not on_path or any(_serves(each, wanted) for each in on_path):
        return set()
    values |= {"wants": _span(wanted), "has": ", ".join(dict.fromkeys(on_path))}
    return {"cuda-differs"}


def _serves(cuda: str, wanted: list[str]) -> bool:
    """The matrix names only some of the toolkits that have a library."""
    return not is_older(cuda, wanted[0]) and not is_older(wanted[-1], cuda)


def _cudas_with(soname: str | None, matrix: Matrix) -> list[str]:
    entries = (entry for entry in matrix.entries if entry.code and soname in entry.code.sonames)
    return sorted({series(entry.code.cuda) for entry in entries if entry.code}, key=numbers)


def _span(cudas: list[str]) -> str:
    return cudas[0] if len(cudas) == 1 else f"{cudas[0]} to {cudas[-1]}"
