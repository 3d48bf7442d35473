"""A second framework, and versions of its own packages that have drifted."""

import shlex
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from envkit.compat.build import Build
from envkit.compat.packages import breakage, companion_versions, ecosystem_of
from envkit.doctor.case import Case
from envkit.doctor.finding import Finding, Status
from envkit.doctor.logs.rules import causes
from envkit.envs.installed import InstalledPython
from envkit.projects.inferring import limits_of


def check(case: Case) -> Iterator[Finding]:
    build, python = case.build, case.python
    if not build or not python or case.failed("environment", "leak"):
        return
    # conda builds each of these against the others, and its solver keeps them in step.
    from_pip = [name for name in python.packages if python.installer_of(name) != "conda"]
    own = [name for name in build.framework.distributions if name in python.packages]
    if len(own) > 1 and any(name in from_pip for name in own):
        yield _twins(case, python, own)
        return
    limits = limits_of(build, python.version)
    for name in dict.fromkeys([*ecosystem_of(build).fragile, *companion_versions(build)]):
        is_checked = name in python.packages and (name in from_pip or build.package in from_pip)
        if is_checked and (found := _drift(case, build, python, name, limits.get(name, ("", "")))):
            yield found


def _twins(case: Case, python: InstalledPython, names: list[str]) -> Finding:
    versions = {python.packages[name] for name in names}
    # From 2.1 to 2.11, tensorflow and tensorflow-gpu of one version are the same files.
    is_same = (
        len(versions) == 1
        and "tensorflow-cpu" not in names
        and not min(versions).startswith(("1.", "2.0."))
    )
    pip = f"{shlex.quote(str(python.executable))} -m pip"
    best = next((name for name in reversed(names) if "gpu" in name), names[0])
    fix = (
        f"{pip} uninstall --yes {' '.join(names)} && {pip} install {best}=={python.packages[best]}"
    )
    return Finding(
        "package.framework",
        "warn" if is_same else "fail",
        causes()["two-tensorflows"].summary,
        ", ".join(f"{name} {python.packages[name]}" for name in names),
        case.remedy if case.record else fix,
    )


def _drift(
    case: Case, build: Build, python: InstalledPython, name: str, limit: tuple[str, str]
) -> Finding | None:
    version, (versions, reason) = python.packages[name], limit
    broken = breakage(build, name, version)
    is_outside = not SpecifierSet(versions, prereleases=True).contains(version)
    # envkit's own pins also keep out versions that only warn.
    is_doubtful = is_outside and (case.record or name in companion_versions(build))
    if not broken and not is_doubtful:
        return None
    status: Status = "fail" if broken else "warn"
    summary = causes()[broken].summary if broken else f"{name} is outside {build.title}'s range"
    fix = f"{shlex.quote(str(python.executable))} -m pip install {shlex.quote(name + versions)}"
    if case.record and not case.record.is_overlay:
        is_locked = name in ecosystem_of(build).fragile
        fix = case.remedy if is_locked else f"envkit add {case.record.name} {name}"
    elif case.record and case.record.base:
        fix = f"Ask the maintainer of {case.record.base.path} to repair it."
    return Finding(f"package.{name}", status, summary, f"It is {name} {version}. {reason}", fix)
