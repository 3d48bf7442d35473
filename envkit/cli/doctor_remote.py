"""envkit doctor --submit, --detach and --collect"""

import shlex
import sys
from collections.abc import Sequence

from envkit.activation.runner import require_activatable
from envkit.cli import options, output
from envkit.cli.findings import OutputOptions, conclusion, print_finding
from envkit.cli.progress import status_line
from envkit.doctor.remote import submit as visits
from envkit.doctor.remote.collect import Result, collect, observations_of
from envkit.doctor.remote.submit import DoctorRun
from envkit.envs.record import EnvRecord
from envkit.errors import INTERRUPTED, UsageError
from envkit.sites.observations import save_observations
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.survey import surveyed


def send(
    record: EnvRecord,
    site: str | None,
    wishes: JobOptions,
    on_node: Sequence[str],
    *,
    to_all_kinds: bool,
    check: bool,
) -> DoctorRun:
    require_activatable(record)
    profile = surveyed(options.the_site(site))
    visit = visits.send(
        record,
        profile,
        options.the_matrix(),
        wishes,
        on_node,
        to_all_kinds=to_all_kinds,
        check=check,
    )
    for warning in dict.fromkeys(each for errand in visit.errands for each in errand.warnings):
        output.warn(warning)
    for errand in visit.errands:
        if errand.id:
            output.note(f"Submitted job {errand.id}{f' for {errand.label}' * to_all_kinds}.")
    return visit


def leave(record: EnvRecord, visit: DoctorRun, showing: OutputOptions) -> int:
    if not any(errand.id for errand in visit.errands):
        return wait_and_show(record, [visit], showing)
    for errand in visit.errands:
        if errand.refusal:
            output.warn(f"The job for {errand.label} was rejected: {errand.refusal}")
    if showing.as_json:
        jobs = [{"gpu": each.label, "id": each.id} for each in visit.errands]
        output.print_json(_document(record, True) | {"findings": [], "jobs": jobs})
    else:
        output.say(f"For the report: envkit doctor {shlex.quote(record.name)} --collect")
    return 0


def collect_earlier(record: EnvRecord, showing: OutputOptions) -> int:
    earlier = visits.open_visits(record)
    if not earlier:
        raise UsageError(
            f"No doctor's job is out for {record.name}.",
            f"Send one: envkit doctor {shlex.quote(record.name)} --submit",
        )
    return wait_and_show(record, earlier, showing)


def wait_and_show(record: EnvRecord, sent: Sequence[DoctorRun], showing: OutputOptions) -> int:
    verbose, as_json = showing.verbose, showing.as_json
    results: list[Result] = []
    for visit in sent:
        results += _wait(visit)
        if is_interrupted := any(result.state == "cancelled" for result in results):
            break
    is_ok = all(result.is_ok for result in results)
    findings = [result.finding for result in results]
    if len(results) == 1 and results[0].report:
        findings += results[0].report.findings
    if as_json:
        jobs = [_described(result) for result in results]
        output.print_json(_document(record, is_ok) | {"findings": findings, "jobs": jobs})
    elif len(results) == 1:
        output.say(f"ENV = {record.path}")
        for finding in findings:
            print_finding(finding, record, verbose)
        output.say(f"\n{conclusion(findings)}")
    else:
        _print_table(record, results, verbose)
    reported = [f for r in results for f in (r.finding, *(r.report.findings if r.report else ()))]
    showing.write_report(record.path, reported)
    if is_interrupted:
        sys.exit(INTERRUPTED)
    return 0 if is_ok else 1


def _wait(visit: DoctorRun) -> list[Result]:
    with status_line("Ctrl-C cancels") as on_status:
        results = collect(visit, on_status)
    try:
        if seen := observations_of(visit, results):
            save_observations(seen)
    except OSError as error:
        output.warn(f"Cannot keep what was seen in your home folder ({error.strerror}).")
    return results


def _document(record: EnvRecord, is_ok: bool) -> dict[str, object]:
    return {"ok": is_ok, "environment": {"name": record.name, "path": record.path}}


def _described(result: Result) -> dict[str, object]:
    return {
        "gpu": result.errand.label,
        "id": result.errand.id,
        "state": result.state,
        "ok": result.is_ok,
        "node": result.report and result.report.node,
        "findings": result.report.findings if result.report else [],
    }


def _print_table(record: EnvRecord, results: Sequence[Result], verbose: bool) -> None:
    rows = [["TYPE", "JOB", "NODE", "GPU", "DRIVER", "TRAINED", "RESULT"]]
    for result in results:
        findings = [result.finding, *(result.report.findings if result.report else ())]
        if shown := [f for f in findings if verbose or f.status in ("warn", "fail")]:
            output.say(f"{result.errand.label}:")
            for finding in shown:
                print_finding(finding, record, verbose)
            output.say("")
        node = result.report.node if result.report else None
        trainings = {f.status for f in findings if f.id.startswith("training.gpu.")}
        trained = "partly" if "warn" in trainings else "no"
        cells = (
            result.errand.label,
            result.errand.id,
            node and node.host,
            node and ", ".join(dict.fromkeys(gpu.name for gpu in node.gpus)),
            node and node.driver,
            "yes" if "pass" in trainings else trained,
            ("pass" if result.is_ok else "fail") if node else result.state,
        )
        rows.append([str(cell or "-") for cell in cells])
    output.print_table(rows)
