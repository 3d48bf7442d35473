"""Import, in a new build, the packages that were asked for and what a project's code imports."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.activation.runner import EnvRunner
from envkit.compat.imports import import_rules, packages_with
from envkit.compat.packages import import_name
from envkit.envs.kinds import site_packages_of
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import installed_records, main_module
from envkit.inspection.framework_probe import IMPORT_SECONDS, ending_of, probe_framework
from envkit.locks.names import name_of
from envkit.projects.evidence import Import

# A request is one argument of a command, which Linux limits to 128 kB.
MAX_IMPORTS_AT_ONCE = 400
MAX_ERROR_CHARACTERS = 300


@dataclass(frozen=True)
class CodeFault:
    """Tells of an import in a project's code that fails. Its fields are keys of the JSON output."""

    module: str
    line: str
    error: str
    fix: str


def main_modules(record: EnvRecord, tree: Path, packages: Sequence[str]) -> dict[str, str]:
    """Map each of some installed packages to the module that shows whether it works."""
    installed = installed_records(site_packages_of(record, tree))
    found = {name: main_module(installed[name]) for name in packages if name in installed}
    return {name: module for name, module in found.items() if module}


def import_packages(
    record: EnvRecord, runner: EnvRunner, modules: Mapping[str, str]
) -> dict[str, str]:
    """Import the main module of each of the user's packages, and return the errors by package."""
    errors = _errors_of(record, runner, [(module, "") for module in modules.values()])
    return {name: error for name, error in zip(modules, errors, strict=True) if error}


def import_for_code(
    record: EnvRecord, runner: EnvRunner, imports: Sequence[Import]
) -> list[CodeFault]:
    """Make the imports that a project's code needs, and list each distinct failure once."""
    needed = [each for each in imports if each.is_needed]
    errors = _errors_of(record, runner, [(each.module, each.name) for each in needed])
    faults: dict[tuple[str, str], CodeFault] = {}
    for each, error in zip(needed, errors, strict=True):
        if error:
            fault = CodeFault(each.module, str(each.origin), error, _fix_for(each, error, record))
            faults.setdefault((each.top, error), fault)
    return list(faults.values())


def _errors_of(
    record: EnvRecord, runner: EnvRunner, imports: Sequence[tuple[str, str]]
) -> list[str]:
    """Return the error of each import of a module and a name, going on after a crash."""
    errors: list[str] = []
    while pending := imports[len(errors) :][:MAX_IMPORTS_AT_ONCE]:
        # After the framework, as some clash only with its protobuf or its NumPy loaded.
        request = {"imports": [(import_name(record.entry), ""), *pending]}
        report = probe_framework(record.entry, runner, request, IMPORT_SECONDS, "import_probe.py")
        answers = [each.get("error", "") for each in report.all("module")[1:]]
        if len(answers) < len(pending):
            crashed, crash = pending[len(answers)][0], ending_of(report.outcome)
            # Its other names would crash too, and each would cost a start of the framework.
            while len(answers) < len(pending) and pending[len(answers)][0] == crashed:
                answers.append(f"Importing it, Python {crash}.")
        errors += [each[:MAX_ERROR_CHARACTERS] for each in answers]
    return errors


def _fix_for(imported: Import, error: str, record: EnvRecord) -> str:
    """Give the command that would mend an import, with capitals for what only the user knows."""
    add = f"envkit add {shlex.quote(record.name)}"
    missing = re.search(r"No module named '(\w+)'", error)
    package = next(iter(packages_with(missing[1] if missing else imported.module)), None)
    if missing and missing[1] in import_rules().not_added:
        return f"{add} {package or name_of(missing[1])} --build-tools"
    if missing and package:
        return f"{add} {shlex.quote(package)}"
    if missing:
        return f"{add} PACKAGE, with the package, URL or folder that has {missing[1]}"
    if library := re.search(r"(lib[\w+.-]+?)\.so[.0-9]*: cannot open", error):
        return f"load a module that has {library[1]}, on this node and in jobs"
    if imported.top == import_name(record.entry) or package is None:
        return "create it again with another entry, or --as-of DATE"
    return (
        f"{add} {shlex.quote(name_of(package) + '==VERSION')}, or create it again with --as-of DATE"
    )
