"""Run the doctor on each build once: on a GPU node, where a scheduler leads to one."""

import functools
from collections.abc import Iterator
from functools import partial

from envkit.compat.verdict import Target
from envkit.diagnosis.finding import Finding
from envkit.doctor.examine import TRAINING_SECONDS, examine, open_context
from envkit.doctor.remote import submit as visit
from envkit.doctor.remote.collect import collect, observations_of
from envkit.envs import catalog
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.keras.directory import keras_dir
from envkit.onboarding.managed_files import recording_files
from envkit.onboarding.member import Member, PlannedEnv, Step
from envkit.progress import Progress
from envkit.sites.observations import observations_path, save_observations
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.survey import surveyed


def steps(member: Member) -> Iterator[Step]:
    for each in member.environments:
        if each.is_changing or member.journal.examined.get(each.name) != each.path.resolve().name:
            is_sent = each.entry.is_gpu and SCHEDULERS[member.planner.site.scheduler].is_batch
            summary = f"Run the doctor on {each.name}{', on a GPU node' * is_sent}"
            run = partial(_examine, member, each, is_sent)
            yield Step(f"doctor.{each.name}", summary, run, is_required=False)


def _examine(member: Member, each: PlannedEnv, is_sent: bool, progress: Progress) -> None:
    record, keras = catalog.find(str(each.path)), keras_dir()
    with recording_files(
        member.journal, observations_path(), (keras.target or keras.path) / "keras.json"
    ):
        findings = _on_a_node(member, record, progress) if is_sent else _here(member, record)
    member.findings[each.name] = findings
    if any(finding.status == "fail" for finding in findings):
        raise EnvkitError(
            f"The doctor found a fault in {each.name}.",
            f"For its whole report: envkit doctor {each.name}{' --submit' * is_sent}",
        )
    member.journal.examined[each.name] = each.path.resolve().name
    member.journal.save()


def _here(member: Member, record: EnvRecord) -> list[Finding]:
    with open_context(
        record,
        member.planner.matrix,
        member.planner.site,
        Target(),
        quick=False,
        require_gpu=False,
        training_seconds=TRAINING_SECONDS,
    ) as context:
        return list(examine(context))


def _on_a_node(member: Member, record: EnvRecord, progress: Progress) -> list[Finding]:
    site, matrix = surveyed(member.planner.site), member.planner.matrix
    # A run that was killed may have left its job in the queue.
    earlier = visit.open_visits(record)
    sent = earlier[-1] if earlier else None
    sent = sent or visit.send(
        record, site, matrix, JobOptions(), (), to_all_kinds=False, check=True
    )
    progress.say(
        "All else is done. Ctrl-C stops waiting; `envkit doctor --submit` does this later."
    )
    results = collect(sent, functools.lru_cache(maxsize=1)(progress.say))
    if any(result.state == "cancelled" for result in results):
        raise KeyboardInterrupt
    save_observations(observations_of(sent, results))
    return [f for r in results for f in (r.finding, *(r.report.findings if r.report else ()))]
