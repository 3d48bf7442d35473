"""Run the checks in order: quick ones first, and each after those that it depends on."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from envkit.activation.runner import EnvRunner, missing_for_activation
from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.diagnosis.finding import Finding
from envkit.doctor.checks import (
    driver,
    environment,
    files,
    keras,
    leaks,
    libraries,
    packages,
    processor,
    purge,
    space,
    threads,
    training,
    verdict,
)
from envkit.doctor.context import CheckContext
from envkit.doctor.foreign import ForeignPython
from envkit.envs.record import EnvRecord
from envkit.keras.directory import keras_dir
from envkit.sites.allocation import gpu_grant
from envkit.sites.grant import SITE_RESOURCE, read_grant
from envkit.sites.profile import Site
from envkit.system.own_python import probe_here

TRAINING_SECONDS = 900
Check = Callable[[CheckContext], Iterator[Finding]]

CHECKS: dict[str, Check] = {
    "environment": environment.check,
    "processor": processor.check,
    "leak": leaks.check,
    "package": packages.check,
    "files": files.check,
    "driver": driver.check,
    "verdict": verdict.check,
    "library": libraries.check,
    "keras": keras.check,
    "space": space.check,
    "purge": purge.check,
    "threads": threads.check,
    "training": training.check,
}

FOR_EACH_FRAMEWORK = ("environment", "package", "verdict", "library", "training")


@contextlib.contextmanager
def open_context(
    subject: EnvRecord | ForeignPython | None,
    matrix: Matrix,
    site: Site | None,
    told: Target,
    *,
    quick: bool,
    require_gpu: bool,
    training_seconds: float,
) -> Iterator[CheckContext]:
    with contextlib.ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(prefix="envkit-", ignore_cleanup_errors=True)
        runner = _inside(subject, Path(stack.enter_context(temporary)))
        if site and site.jobs.gpu_resource and SITE_RESOURCE not in os.environ:
            stack.enter_context(_variables_set({SITE_RESOURCE: site.jobs.gpu_resource}))
        # The environment's modules may bring the driver's library; but its Python may not run.
        grant = (runner and read_grant(runner.probe)) or read_grant(probe_here())
        # Once, for this process, so that no check or probe can touch another job's GPU.
        if grant and grant.limits:
            stack.enter_context(_variables_set(grant.limits))
        given = gpu_grant(grant)
        needed = f"this job was given GPUs ({given})" if given else None
        yield CheckContext(
            matrix=matrix,
            site=site,
            record=subject if isinstance(subject, EnvRecord) else None,
            foreign=subject if isinstance(subject, ForeignPython) else None,
            runner=runner,
            keras=keras_dir(),
            told=told,
            gpu_needed_because="--require-gpu was given" if require_gpu else needed,
            quick=quick,
            training_seconds=training_seconds,
            grant=grant,
        )


@contextlib.contextmanager
def _variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _inside(subject: EnvRecord | ForeignPython | None, temporary: Path) -> EnvRunner | None:
    if isinstance(subject, EnvRecord) and not missing_for_activation(subject):
        return EnvRunner(subject.path, subject.path / "activate", temporary)
    if not isinstance(subject, ForeignPython) or not os.path.exists(subject.python):
        return None
    variables = {
        "PATH": os.pathsep.join([str(subject.python.parent), *os.get_exec_path()]),
        # Leave no trace in it, or in the home folder.
        "PYTHONDONTWRITEBYTECODE": "1",
        "KERAS_HOME": str(temporary / "keras"),
        "CUDA_CACHE_PATH": os.environ.get("CUDA_CACHE_PATH") or str(temporary / "kernels"),
    }
    return EnvRunner(subject.python.parent.parent, None, temporary, variables, subject.python)


def examine(context: CheckContext) -> Iterator[Finding]:
    for subject, check in CHECKS.items():
        for finding in _guarded(subject, check, context):
            context.findings.append(finding)
            yield finding
    later = context.next_turn()
    while later and later.build:
        for subject in FOR_EACH_FRAMEWORK:
            for finding in _guarded(subject, CHECKS[subject], later):
                later.findings.append(finding)
                context.findings.append(replace(finding, id=f"{finding.id}@{later.build.package}"))
                yield context.findings[-1]
        later = later.next_turn()


def _guarded(subject: str, check: Check, context: CheckContext) -> Iterator[Finding]:
    """A check that breaks is a finding of its own, and the others still run."""
    try:
        yield from check(context)
    except Exception as error:
        yield Finding(
            subject,
            "fail",
            f"The {subject} check could not finish",
            f"{type(error).__name__}: {error}",
            "Run `envkit doctor` again. If this repeats, report it with this output.",
        )
