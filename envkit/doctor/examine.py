"""Run the checks in order: quick ones first, and each after those that it depends on."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from envkit.activation.runner import EnvRunner, entrance_of, missing_for_activation
from envkit.compat.matrix import Matrix
from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.checks import (
    driver,
    environment,
    files,
    image,
    keras,
    leaks,
    libraries,
    owner,
    packages,
    processor,
    purge,
    space,
    threads,
    training,
    verdict,
)
from envkit.doctor.context import CheckContext, CheckOptions, SharedFacts
from envkit.doctor.foreign import ForeignPython
from envkit.envs.record import EnvRecord
from envkit.keras.directory import keras_dir
from envkit.sites.allocation import granted_gpus_variable
from envkit.sites.grant import SITE_RESOURCE, read_grant
from envkit.sites.profile import Site
from envkit.system.own_python import probe_here

Check = Callable[[CheckContext], Iterator[Finding]]

# A check may yield findings with other ids than its key: `driver` also reports on `gpu`.
CHECKS: dict[str, Check] = {
    "owner": owner.check,
    "image": image.check,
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

# These run again for each further framework of a foreign environment.
FOR_EACH_FRAMEWORK = ("environment", "package", "verdict", "library", "training")


@contextlib.contextmanager
def open_context(
    subject: EnvRecord | ForeignPython | None,
    matrix: Matrix,
    site: Site | None,
    options: CheckOptions,
) -> Iterator[CheckContext]:
    """Yield a context for the checks, with this process restricted to its job's GPUs."""
    with contextlib.ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(prefix="envkit-", ignore_cleanup_errors=True)
        if options.home:
            stack.enter_context(_variables_set({"HOME": str(options.home)}))
        runner = _runner_for(subject, Path(stack.enter_context(temporary)))
        if site and site.jobs.gpu_resource and SITE_RESOURCE not in os.environ:
            stack.enter_context(_variables_set({SITE_RESOURCE: site.jobs.gpu_resource}))
        # The environment's modules may bring the driver's library; but its Python may not run.
        grant = (runner and read_grant(runner.probe)) or read_grant(probe_here())
        # Once, for this process, so that no check or probe can touch another job's GPU.
        if grant and grant.limits:
            stack.enter_context(_variables_set(grant.limits))
        gpu_needed_because = None
        if options.require_gpu:
            gpu_needed_because = "--require-gpu was given"
        elif given := granted_gpus_variable(grant):
            gpu_needed_because = f"this job was given GPUs ({given})"
        record = subject if isinstance(subject, EnvRecord) else None
        yield CheckContext(
            matrix=matrix,
            site=site,
            record=record,
            foreign=subject if isinstance(subject, ForeignPython) else None,
            options=options,
            shared=SharedFacts(matrix, record, runner),
            keras=keras_dir(),
            gpu_needed_because=gpu_needed_because,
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


def _runner_for(subject: EnvRecord | ForeignPython | None, temporary: Path) -> EnvRunner | None:
    if isinstance(subject, EnvRecord) and subject.is_for_other_machine:
        return None
    if isinstance(subject, EnvRecord) and not missing_for_activation(subject):
        entrance = entrance_of(subject, subject.path)
        return EnvRunner(subject.path, subject.path / "activate", temporary, entrance=entrance)
    if not isinstance(subject, ForeignPython) or not os.path.exists(subject.python):
        return None
    variables = {
        "PATH": os.pathsep.join([str(subject.python.parent), *os.get_exec_path()]),
        # Leave no trace in it, or in the home directory.
        "PYTHONDONTWRITEBYTECODE": "1",
        "KERAS_HOME": str(temporary / "keras"),
        "CUDA_CACHE_PATH": os.environ.get("CUDA_CACHE_PATH") or str(temporary / "kernels"),
    }
    return EnvRunner(subject.python.parent.parent, None, temporary, variables, subject.python)


def run_checks(context: CheckContext) -> Iterator[Finding]:
    """Run every check, and yield each finding as soon as it is known."""
    for name in CHECKS:
        yield from _run_check(name, context)
    for package, further in context.further_frameworks():
        for name in FOR_EACH_FRAMEWORK:
            for finding in _run_check(name, further):
                yield replace(finding, id=f"{finding.id}@{package}")


def _run_check(name: str, context: CheckContext) -> Iterator[Finding]:
    """Run one check, and note its findings in the context for the checks that follow."""
    for finding in _catching_errors(name, CHECKS[name](context)):
        context.findings.append(finding)
        yield finding


def _catching_errors(name: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Turn a check's exception into a finding of its own, so that the other checks still run."""
    try:
        yield from findings
    except Exception as error:
        yield Finding(
            name,
            "fail",
            f"The {name} check could not finish",
            f"{type(error).__name__}: {error}",
            Fix("Run `envkit doctor` again. If this repeats, report it with this output."),
        )
