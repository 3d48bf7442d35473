"""Run the doctor on each build once: on a GPU node, where a scheduler leads to one."""

from collections.abc import Iterator
from functools import lru_cache, partial

from envkit.diagnosis.finding import Finding
from envkit.doctor.context import CheckOptions
from envkit.doctor.remote.submit import Examinee
from envkit.envs import catalog
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.keras.directory import keras_dir
from envkit.onboarding.managed_files import recording_files
from envkit.onboarding.member import Member, PlannedEnv, Step
from envkit.progress import Progress
from envkit.sites.observations import observations_path
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import JobOptions
from envkit.workflows import doctor as workflow


def steps(member: Member) -> Iterator[Step]:
    """Yield a step for each environment whose build has not passed the doctor yet."""
    for each in member.environments:
        if each.is_changing or member.journal.examined.get(each.name) != each.path.resolve().name:
            in_job = each.entry.is_gpu and SCHEDULERS[member.planner.site.scheduler].is_batch
            summary = f"Run the doctor on {each.name}"
            if in_job:
                summary += ", on a GPU node"
            run = partial(_examine, member, each, in_job)
            yield Step(f"doctor.{each.name}", summary, run, is_required=False)


def _examine(member: Member, planned: PlannedEnv, in_job: bool, progress: Progress) -> None:
    record, keras = catalog.find(str(planned.path)), keras_dir()
    keras_settings = (keras.target or keras.path) / "keras.json"
    with recording_files(member.journal, observations_path(), keras_settings):
        if in_job:
            findings = _examine_in_job(member, record, progress)
        else:
            subject, planner = workflow.Subject(record), member.planner
            findings = workflow.examine(
                subject, planner.matrix, planner.site, CheckOptions()
            ).findings
    member.findings[planned.name] = findings
    if any(finding.status == "fail" for finding in findings):
        command = f"envkit doctor {catalog.reference_to(record)}"
        if in_job:
            command += " --submit"
        raise EnvkitError(
            f"The doctor found a fault in {planned.name}.", f"For its whole report: {command}"
        )
    member.journal.examined[planned.name] = planned.path.resolve().name
    member.journal.save()


def _examine_in_job(member: Member, record: EnvRecord, progress: Progress) -> list[Finding]:
    planner, examinee = member.planner, Examinee.of_record(record)
    # An onboarding that was killed may have left its job in the queue.
    if earlier := workflow.uncollected_runs(examinee, progress):
        run = earlier[-1]
    else:
        run = workflow.submit(
            examinee, planner.matrix, planner.site, CheckOptions(), JobOptions(), progress
        )
    progress.say(
        "All else is done. Ctrl-C stops waiting; `envkit doctor --submit` does this later."
    )
    say_if_changed = lru_cache(maxsize=1)(progress.say)
    examination = workflow.wait_for(examinee, [run], say_if_changed, progress)
    if examination.was_interrupted:
        raise KeyboardInterrupt
    return examination.findings
