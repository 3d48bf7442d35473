"""Is the environment still there, does its Python start, and has it the framework?"""

import os
from collections.abc import Iterator

from envkit.doctor.case import Case
from envkit.doctor.finding import Finding
from envkit.doctor.foreign import Foreign
from envkit.doctor.logs.explain import causes_in
from envkit.doctor.logs.rules import causes
from envkit.envs.entering import LOST_BASE, rebuild_command
from envkit.envs.record import EnvRecord
from envkit.sites.storage import default_prefixes

START_SECONDS = 120


def check(case: Case) -> Iterator[Finding]:
    if case.record:
        yield _own(case, case.record)
    elif case.foreign:
        yield _foreign(case, case.foreign)
    else:
        place = default_prefixes()[0].source
        prefix = f'"{place}"' if place.startswith("$") else "SCRATCH_OR_GROUP_FOLDER"
        yield Finding(
            "environment",
            "warn",
            "You have no environment yet, so only this machine is checked",
            fix=f"envkit create tf-gpu --prefix {prefix}",
        )


def _own(case: Case, record: EnvRecord) -> Finding:
    if case.inside is None:
        gone = [str(record.path / file) for file in record.missing[:3]]
        if record.interpreter and not os.path.exists(record.interpreter):
            gone.insert(0, f"{record.interpreter}, the Python that it was built on")
        evidence = "\n".join(f"Not on this node: {each}" for each in gone)
        evidence = LOST_BASE if record.has_lost_its_base else evidence
        return Finding(
            "environment", "fail", f"{record.name} is {record.state}", evidence, case.remedy
        )
    if case.python is None:
        return _does_not_start(case)
    summary = f"{record.entry.title}, Python {record.python}, {record.kind}"
    return Finding("environment", "pass", summary, str(record.path))


def _foreign(case: Case, foreign: Foreign) -> Finding:
    if case.inside is None:
        gone = causes()["python-gone"].summary
        evidence = (
            f"{foreign.python} leads to {os.path.realpath(foreign.python)}, which is not here"
        )
        return Finding("environment", "fail", gone, evidence, case.remedy)
    if case.python is None:
        return _does_not_start(case)
    where = f"{foreign.python}, with {len(case.python.packages)} packages"
    if case.build is None:
        *titles, last = (build.framework.title for build in case.matrix.frameworks)
        summary = f"This Python {case.python.version} has no {', '.join(titles)} or {last}"
        return Finding("environment", "fail", summary, where, case.remedy)
    code = case.build.code
    needs = f"built for CUDA {code.cuda} and cuDNN {code.cudnn}" if code else "a CPU build"
    summary = f"{case.build.title} ({needs}), Python {case.python.version}"
    return Finding("environment", "pass", summary, where)


def _does_not_start(case: Case) -> Finding:
    assert case.inside
    outcome = case.inside.run([case.inside.program, "-c", "import ctypes, json"], START_SECONDS)
    case.inside = None
    found = causes_in(outcome.output, case.matrix)[:1]
    summary = found[0].summary if found else f"The environment's Python {outcome.ending}"
    if not outcome.status:
        summary = "The environment's Python is older than 3.6, or lacks parts of its library"
    fix = (
        found[0].fix
        if found and found[0].id not in ("scratch-purged", "python-gone")
        else case.remedy
    )
    if case.record and case.record.modules and not case.record.base:
        # Other modules must be chosen, which a repair does not do.
        fix = rebuild_command(case.record)
    return Finding("environment", "fail", summary, outcome.tail(5), fix)
