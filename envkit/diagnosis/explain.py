"""Turn the lines that matched into causes, likeliest first."""

import contextlib
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envkit.compat.gpus import architecture_of
from envkit.compat.matrix import Matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.versions import is_older, numbers, series
from envkit.diagnosis.finding import Finding, Fix
from envkit.diagnosis.rules import Harmless, Rule, causes, rules
from envkit.diagnosis.scan import Hit, Scanner
from envkit.registries.credentials import without_credentials

# Builds drop old GPUs and lack new ones. Below Turing, it is nearly always the first.
FIRST_LASTING_ARCHITECTURE = 75


@dataclass(frozen=True)
class Explanation:
    """Holds all that a log shows."""

    causes: list[Finding]
    rules: list[Rule]
    """The rules that gave the causes."""
    harmless: list[Finding]
    gpu_used: bool | None
    """None if the log does not tell."""
    gpu_evidence: str
    is_log_empty: bool


def new_scanner() -> Scanner:
    """Return a scanner for the patterns of all rules."""
    return Scanner(rules().patterns)


def causes_in(text: str, matrix: Matrix) -> list[Finding]:
    """List the causes that a program's output shows, likeliest first."""
    scanner = new_scanner()
    scanner.read(io.BytesIO(text.encode(errors="replace")), "")
    return explain(scanner, matrix).causes


def explain(scanner: Scanner, matrix: Matrix) -> Explanation:
    """Apply the rules to what a scanner has read."""
    sign_hits = {
        sign: hits[0]
        for sign, patterns in rules().sign.items()
        if (hits := _hits_of(scanner, patterns))
    }
    harmless_hits = {
        harmless: hits
        for harmless in rules().harmless
        if set(harmless.when) <= sign_hits.keys() and (hits := _hits_of(scanner, harmless.match))
    }
    harmless_patterns = [pattern for harmless in harmless_hits for pattern in harmless.match]
    rule_hits: dict[Rule, list[Hit]] = {}
    for rule in rules().rule:
        hits = _hits_of(scanner, rule.match)
        if hits := [hit for hit in hits if not _matches_any(hit, harmless_patterns)]:
            rule_hits[rule] = hits

    values = {name: value for hit in sign_hits.values() for name, value in hit.values.items()}
    missing_sonames = [
        hit.values["soname"]
        for hits in rule_hits.values()
        for hit in hits
        if "soname" in hit.values
    ]
    signs = sign_hits.keys() | _deduce_signs(values, missing_sonames, matrix)
    deciding = _deciding_rules(list(rule_hits), signs)
    by_cause: dict[str, Finding] = {}
    for rule in deciding:
        for cause in rule.causes:
            by_cause.setdefault(cause, _cause_finding(cause, rule, rule_hits[rule][0], values))
    findings = list(by_cause.values())
    gpu_used, gpu_evidence = _gpu_use(sign_hits, findings)
    return Explanation(
        causes=findings,
        rules=deciding,
        harmless=[_harmless_finding(each, hits[0]) for each, hits in harmless_hits.items()],
        gpu_used=gpu_used,
        gpu_evidence=gpu_evidence,
        is_log_empty=scanner.is_empty,
    )


def _hits_of(scanner: Scanner, patterns: Iterable[str]) -> list[Hit]:
    hits = [hit for pattern in patterns for hit in scanner.hits[pattern]]
    return sorted(hits, key=lambda hit: hit.number)


def _matches_any(hit: Hit, patterns: Iterable[str]) -> bool:
    return any(re.search(pattern, hit.line, re.I) for pattern in patterns)


def _deciding_rules(matched: Sequence[Rule], signs: set[str]) -> list[Rule]:
    """Keep the rules whose conditions hold and whose weight is the highest of their topic."""

    def applies(rule: Rule, present: set[str]) -> bool:
        return present >= set(rule.when) and not present & set(rule.unless)

    topics = {f"topic:{rule.topic}" for rule in matched if applies(rule, signs)}
    applying = [rule for rule in matched if applies(rule, signs | topics)]
    applying.sort(key=lambda rule: -rule.weight)
    highest = {rule.topic: rule.weight for rule in reversed(applying)}
    return [rule for rule in applying if rule.weight == highest[rule.topic]]


def _cause_finding(cause: str, rule: Rule, hit: Hit, values: dict[str, str]) -> Finding:
    summary = causes()[cause].summary
    # A detail is left out if the log lacks one of its values.
    with contextlib.suppress(KeyError):
        if detail := rule.detail.format_map(hit.values | values):
            summary = f"{summary}. {detail}"
    return Finding(
        cause,
        "fail",
        summary,
        _evidence(hit),
        Fix.for_cause(cause),
        cause=cause,
        how_to_tell=causes()[cause].tell if len(rule.causes) > 1 else "",
        location=without_credentials(hit.location),
    )


def _harmless_finding(harmless: Harmless, hit: Hit) -> Finding:
    location = without_credentials(hit.location)
    return Finding(harmless.id, "pass", harmless.summary, _evidence(hit), location=location)


def _evidence(hit: Hit) -> str:
    return without_credentials(str(hit))


def _gpu_use(sign_hits: dict[str, Hit], findings: list[Finding]) -> tuple[bool | None, str]:
    """Tell whether a GPU was used, and return the line that shows it."""
    if "gpu-used" in sign_hits:
        return True, _evidence(sign_hits["gpu-used"])
    if "gpu-none" in sign_hits:
        return False, _evidence(sign_hits["gpu-none"])
    if "gpu-listed" in sign_hits:
        return None, _evidence(sign_hits["gpu-listed"])
    for finding in findings:
        if causes()[finding.id].no_gpu:
            return False, finding.evidence
    return None, ""


def _deduce_signs(values: dict[str, str], missing: Sequence[str], matrix: Matrix) -> set[str]:
    """Return the signs that take the matrix, and add to `values` what rules' details may say."""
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
        if numbers(capability) >= (8,):
            signs.add("gpu-outruns-cuda")
    return signs


def _deduce_cuda(values: dict[str, str], missing: Sequence[str], matrix: Matrix) -> set[str]:
    """Compare the CUDA that has the missing libraries with those on the loader's path."""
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
    if not wanted or not on_path or any(_is_within(each, wanted) for each in on_path):
        return set()
    values |= {"wants": _span(wanted), "has": ", ".join(dict.fromkeys(on_path))}
    return {"cuda-differs"}


def _is_within(cuda: str, wanted: list[str]) -> bool:
    """Tell whether a CUDA is in a range: the matrix names only some toolkits with a library."""
    return not is_older(cuda, wanted[0]) and not is_older(wanted[-1], cuda)


def _cudas_with(soname: str | None, matrix: Matrix) -> list[str]:
    entries = (entry for entry in matrix.entries if entry.code and soname in entry.code.sonames)
    return sorted({series(entry.code.cuda) for entry in entries if entry.code}, key=numbers)


def _span(cudas: list[str]) -> str:
    return cudas[0] if len(cudas) == 1 else f"{cudas[0]} to {cudas[-1]}"
