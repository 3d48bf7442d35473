"""Check that the environment is still there, that its Python starts, and has a framework."""

import os
from collections.abc import Iterator

from envkit.activation.runner import LOST_BASE, EnvRunner
from envkit.compat.platforms import host_platform
from envkit.diagnosis.explain import causes_in
from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.doctor.foreign import ForeignPython
from envkit.envs.catalog import reference_to
from envkit.envs.rebuild_command import rebuild_command
from envkit.envs.record import EnvRecord
from envkit.envs.state import state_of
from envkit.sites.storage import default_prefixes

START_SECONDS = 120


def check(context: CheckContext) -> Iterator[Finding]:
    if context.failed("image"):
        return
    if context.record:
        yield _own(context, context.record)
    elif context.foreign:
        yield _foreign(context, context.foreign)
    else:
        variable = default_prefixes()[0].variable
        prefix = f'"${variable}"' if variable else "SCRATCH_OR_GROUP_DIRECTORY"
        yield Finding(
            "environment",
            "warn",
            "You have no environment yet, so only this machine is checked",
            fix=Fix(f"envkit create tf-gpu --prefix {prefix}"),
        )


def _own(context: CheckContext, record: EnvRecord) -> Finding:
    runner = context.shared.runner
    if record.is_for_other_machine:
        summary = (
            f"{record.name} is for {record.entry.platform}, and this node is {host_platform()}"
        )
        fix = Fix(f"envkit doctor {reference_to(record)} --submit")
        return Finding("environment", "fail", summary, fix=fix)
    if runner is None:
        gone = [str(record.path / file) for file in record.missing[:3]]
        if record.interpreter and not os.path.exists(record.interpreter):
            gone.insert(0, f"{record.interpreter}, the Python that it was built on")
        evidence = "\n".join(f"Not on this node: {each}" for each in gone)
        if record.has_lost_its_base:
            evidence = LOST_BASE
        return Finding(
            "environment", "fail", f"{record.name} is {state_of(record)}", evidence, context.remedy
        )
    if context.python is None:
        return _does_not_start(context, runner)
    summary = f"{record.entry.title}, Python {record.python}, {record.kind}"
    if record.packed:
        summary += ", packed"
    return Finding("environment", "pass", summary, str(record.path))


def _foreign(context: CheckContext, foreign: ForeignPython) -> Finding:
    runner = context.shared.runner
    if runner is None:
        evidence = (
            f"{foreign.python} leads to {os.path.realpath(foreign.python)}, which is not here"
        )
        return Finding.from_cause(
            "environment", "fail", "python-gone", evidence, fix=context.remedy
        )
    if context.python is None:
        return _does_not_start(context, runner)
    where = f"{foreign.python}, with {len(context.python.packages)} packages"
    if context.entry is None:
        *titles, last = (entry.framework.title for entry in context.matrix.frameworks)
        summary = f"This Python {context.python.version} has no {', '.join(titles)} or {last}"
        return Finding("environment", "fail", summary, where, context.remedy)
    code = context.entry.code
    needs = f"built for CUDA {code.cuda} and cuDNN {code.cudnn}" if code else "a CPU build"
    summary = f"{context.entry.title} ({needs}), Python {context.python.version}"
    return Finding("environment", "pass", summary, where)


def _does_not_start(context: CheckContext, runner: EnvRunner) -> Finding:
    """Start the Python once more, and read the cause from its output."""
    outcome = runner.run([runner.program, "-c", "import ctypes, json"], START_SECONDS)
    summary, cause = f"The environment's Python {outcome.ending}", None
    fix: Fix | None = context.remedy
    if found := causes_in(outcome.output, context.matrix):
        summary, cause = found[0].summary, found[0].cause
        if cause not in ("scratch-purged", "python-gone"):
            fix = found[0].fix
    if not outcome.status:
        summary = "The environment's Python is older than 3.6, or lacks parts of its library"
    if context.record and context.record.modules and not context.record.base:
        # Other modules must be chosen, which a repair does not do.
        fix = Fix(rebuild_command(context.record))
    return Finding("environment", "fail", summary, outcome.tail(5), fix, cause)
