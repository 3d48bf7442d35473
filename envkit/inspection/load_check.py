"""Check that a new build loads, before it becomes an environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envkit.activation.runner import EnvRunner, entrance_of
from envkit.activation.shells import POSIX
from envkit.activation.variables import activation_of
from envkit.compat.entry import Entry
from envkit.compat.versions import release_in
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.inspection.cuda_libraries import Library, load_libraries
from envkit.inspection.framework_probe import IMPORT_SECONDS, ending_of, probe_framework
from envkit.inspection.imports_check import CodeFault, import_for_code, import_packages
from envkit.projects.evidence import Import
from envkit.system.caps import caps_advice
from envkit.system.files import write_new
from envkit.system.probe import Report


class FrameworkImportError(EnvkitError):
    """Says that the framework does not import in a new build."""


@dataclass(frozen=True)
class LoadCheck:
    """Tells what a build's check showed."""

    summary: str
    faults: dict[str, str]
    """For each of the user's packages that does not import, why."""
    code_faults: Sequence[CodeFault] = ()
    """The imports in the project's code that fail."""

    @property
    def causes(self) -> list[str]:
        """List the errors of all imports that failed."""
        return [*self.faults.values(), *(each.error for each in self.code_faults)]


def check_loads(
    record: EnvRecord,
    build: Path,
    temporary: Path,
    modules: Mapping[str, str],
    imports: Sequence[Import] = (),
) -> LoadCheck:
    """Load the CUDA libraries and import the framework, or raise. Then try the rest."""
    entry = record.entry
    if record.is_for_other_machine:
        return LoadCheck(f"Its files are whole. It is for {entry.platform}, so none was run.", {})
    # The check leaves no trace in the user's home or Keras directory.
    activation = replace(activation_of(record, build), keras=str(temporary / "keras"))
    script = temporary / "activate"
    write_new(script, POSIX.enter(activation))
    variables = {"HOME": str(temporary), "PYTHONDONTWRITEBYTECODE": ""}
    if record.packed:
        # If the image must be unpacked to be checked, that copy is not kept.
        variables["ENVKIT_TMPDIR"] = str(temporary)
    runner = EnvRunner(build, script, temporary, variables, entrance=entrance_of(record, build))
    if runner.entrance and runner.entering.way is None:
        raise EnvkitError(
            "The image cannot be entered on this node, so the environment was not created.",
            "Unset ENVKIT_ENTER if it is set, or run the command on another node.",
            "\n".join(runner.entering.refusals),
        )
    loaded = _require_libraries(entry, runner)
    report = _require_import(record, runner)
    summary = f"{entry.title} imports"
    if report.first("stub"):
        summary += " (with a stub for the driver, which it needs to import)"
    if entry.is_gpu:
        summary += f", and its {len(entry.libraries)} CUDA libraries load"
    if waiting := set(entry.libraries) - {library.name for library in loaded}:
        summary += f", but for {len(waiting)} that only a node with a driver can"
    faults = import_packages(record, runner, modules)
    return LoadCheck(f"{summary}.", faults, import_for_code(record, runner, imports))


def _require_libraries(entry: Entry, runner: EnvRunner) -> list[Library]:
    """Load the CUDA libraries that need no driver. Raise unless each is the build's own."""
    loaded = [each for each in load_libraries(entry, runner) if not each.needs_driver]
    faults = []
    for library in loaded:
        if library.error:
            faults.append(f"{library.name}: {library.error}")
        elif not library.is_own:
            faults.append(f"{library.name}: came from {library.path}")
    if faults:
        raise EnvkitError(
            "The new environment's CUDA libraries do not all load, so it was not created.",
            "Unset LD_PRELOAD if it is set, then run the same command with --force.",
            "\n".join(faults),
        )
    return loaded


def _require_import(record: EnvRecord, runner: EnvRunner) -> Report:
    """Import the framework. Raise unless that works and gives the entry's version."""
    entry = record.entry
    report = probe_framework(entry, runner, {}, IMPORT_SECONDS)
    imported = report.first("imported")
    if imported and release_in(imported["version"]) == entry.version:
        return report
    what = f"gave version {imported['version']}" if imported else ending_of(report.outcome)
    hint = ""
    if "libcuda.so.1: cannot open" in report.outcome.output:
        hint = "It needs the driver: run this on a GPU node, or add the toolkit's --module. "
    elif record.requested:
        hint = "Leave out or pin the package that the message names. "
    raise FrameworkImportError(
        f"Importing {entry.title} {what}, so the environment was not created.",
        hint + caps_advice(),
        report.outcome.tail(12),
    )
