"""Is the environment still there, does its Python start, and has it the framework?"""

import os
from collections.abc import Iterator

from envkit.activation.runner import LOST_BASE, rebuild_command
from envkit.diagnosis.explain import causes_in
from envkit.diagnosis.finding import Finding
from envkit.diagnosis.rules import causes
from envkit.doctor.context import CheckContext
from envkit.doctor.foreign import ForeignPython
from envkit.envs.record import EnvRecord
from envkit.sites.storage import default_prefixes

START_SECONDS = 120


def check(context: CheckContext) -> Iterator[Finding]:
    if context.record:
        yield _own(context, context.record)
    elif context.foreign:
        yield _foreign(context, context.foreign)
    else:
        place = default_prefixes()[0].source
        prefix = f'"{place}"' if place.startswith("$") else "SCRATCH_OR_GROUP_FOLDER"
        yield Finding(
            "environment",
            "warn",
            "You have no environment yet, so only this machine is checked",
            fix=f"envkit create tf-gpu --prefix {prefix}",
        )


def _own(context: CheckContext, record: EnvRecord) -> Finding:
    if context.runner is None:
        gone = [str(record.path / file) for file in record.missing[:3]]
        if record.interpreter and not os.path.exists(record.interpreter):
            gone.insert(0, f"{record.interpreter}, the Python that it was built on")
        evidence = "\n".join(f"Not on this node: {each}" for each in gone)
        evidence = LOST_BASE if record.has_lost_its_base else evidence
        return Finding(
            "environment", "fail", f"{record.name} is {record.state}", evidence, context.remedy
        )
    if context.python is None:
        return _does_not_start(context)
    summary = f"{record.entry.title}, Python {record.python}, {record.kind}"
    return Finding("environment", "pass", summary, str(record.path))


def _foreign(context: CheckContext, foreign: ForeignPython) -> Finding:
    if context.runner is None:
        gone = causes()["python-gone"].summary
        evidence = (
            f"{foreign.python} leads to {os.path.realpath(foreign.python)}, which is not here"
        )
        return Finding("environment", "fail", gone, evidence, context.remedy)
    if context.python is None:
        return _does_not_start(context)
    where = f"{foreign.python}, with {len(context.python.packages)} packages"
    if context.build is None:
        *titles, last = (entry.framework.title for entry in context.matrix.frameworks)
        summary = f"This Python {context.python.version} has no {', '.join(titles)} or {last}"
        return Finding("environment", "fail", summary, where, context.remedy)
    code = context.build.code
    needs = f"built for CUDA {code.cuda} and cuDNN {code.cudnn}" if code else "a CPU build"
    summary = f"{context.build.title} ({needs}), Python {context.python.version}"
    return Finding("environment", "pass", summary, where)


def _does_not_start(context: CheckContext) -> Finding:
    assert context.runner
    outcome = context.runner.run(
        [context.runner.program, "-c", "import ctypes, json"], START_SECONDS
    )
    context.runner = None
    found = causes_in(outcome.output, context.matrix)[:1]
    summary = found[0].summary if found else f"The environment's Python {outcome.ending}"
    if not outcome.status:
        summary = "The environment's Python is older than 3.6, or lacks parts of its library"
    fix = (
        found[0].fix
        if found and found[0].id not in ("scratch-purged", "python-gone")
        else context.remedy
    )
    if context.record and context.record.modules and not context.record.base:
        # Other modules must be chosen, which a repair does not do.
        fix = rebuild_command(context.record)
    return Finding("environment", "fail", summary, outcome.tail(5), fix)
