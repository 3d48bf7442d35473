"""Define what the checks look at. Each costly fact is found once, when a check first asks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from envkit.activation.runner import EnvRunner
from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.foreign import ForeignPython, replacement_command
from envkit.doctor.loader import load_foreign
from envkit.envs import catalog
from envkit.envs.record import EnvRecord
from envkit.inspection.cuda_libraries import Library, load_libraries, stack_as_loaded
from envkit.inspection.python import InstalledPython, describe_python, frameworks_of
from envkit.keras.directory import KerasDir
from envkit.sites.allocation import node_name
from envkit.sites.grant import Grant
from envkit.sites.node import Device, Driver, read_driver
from envkit.sites.profile import Site

TRAINING_SECONDS = 900


@dataclass(frozen=True)
class CheckOptions:
    """Holds what the user asked of the checks."""

    target: Target = field(default_factory=Target)
    """The GPUs and driver to judge by, in place of this node's."""
    quick: bool = False
    require_gpu: bool = False
    training_seconds: int = TRAINING_SECONDS
    home: Path | None = None
    """Another user's home, to look at in place of this one's."""


@dataclass(frozen=True)
class NodeFacts:
    """Describes the node that the doctor ran on. Its fields are keys of the doctor's JSON."""

    host: str
    gpus: tuple[Device, ...]
    driver: str | None
    glibc: str | None


@dataclass(frozen=True)
class SharedFacts:
    """Holds the facts that are the same for each framework of an environment."""

    matrix: Matrix
    record: EnvRecord | None
    runner: EnvRunner | None
    """None if there is no environment, or its Python is not on this node."""

    @cached_property
    def python(self) -> InstalledPython | None:
        """Describe the environment's Python, if it starts."""
        # Entering first, as unpacking may take longer than Python has to start.
        if not self.runner or (self.runner.entrance and self.runner.entering.way is None):
            return None
        return describe_python(self.runner.python, self.runner.all_variables)

    @cached_property
    def entries(self) -> list[Entry]:
        """List the record's entry, or what each foreign framework's own files say of it."""
        if self.record:
            return [self.record.entry]
        return frameworks_of(self.python, self.matrix) if self.python else []

    @cached_property
    def driver(self) -> Driver:
        """Read the driver with the environment's own Python, or with envkit's if that fails."""
        probe = self.runner.probe if self.runner and self.python else None
        return read_driver(probe, try_each=True)


@dataclass(frozen=True)
class CheckContext:
    """Gives a check the environment, one of its frameworks, and the findings so far."""

    matrix: Matrix
    site: Site | None
    record: EnvRecord | None
    foreign: ForeignPython | None
    options: CheckOptions
    shared: SharedFacts
    keras: KerasDir
    """As it was before the first activation, which mends a dangling link."""
    gpu_needed_because: str | None
    grant: Grant | None = None
    """The GPUs that the scheduler lists for this job. The doctor uses no others."""
    findings: list[Finding] = field(default_factory=list)
    framework_index: int = 0
    """Which of a foreign environment's frameworks is being examined."""

    @property
    def python(self) -> InstalledPython | None:
        return self.shared.python

    @property
    def driver(self) -> Driver:
        return self.shared.driver

    @property
    def runner(self) -> EnvRunner | None:
        """Return the way into the environment, if its Python starts."""
        return self.shared.runner if self.python else None

    @property
    def entry(self) -> Entry | None:
        """Return the entry of the framework that is being examined."""
        entries = self.shared.entries
        return entries[self.framework_index] if entries else None

    @cached_property
    def loaded_entry(self) -> Entry | None:
        """Return the entry with the CUDA that the framework really gets."""
        if self.record or not self.entry or not self.entry.stack:
            return self.entry
        return structs.replace(self.entry, stack=stack_as_loaded(self.entry.stack, self.libraries))

    @cached_property
    def libraries(self) -> list[Library]:
        """Load the framework's CUDA libraries."""
        if not self.entry or not self.entry.is_gpu or not self.runner or not self.python:
            return []
        if self.record:
            return load_libraries(self.entry, self.runner)
        return load_foreign(self.entry, self.python, self.runner)

    @property
    def target(self) -> Target:
        """Return the hardware to judge by: what the user named, else this node's."""
        return self.options.target.over(self.driver.target)

    @property
    def node(self) -> NodeFacts:
        here = self.driver.target
        return NodeFacts(node_name(), self.driver.devices, here.driver, here.glibc)

    @cached_property
    def remedy(self) -> Fix:
        """Return the command that repairs envkit's environment, or replaces a foreign one."""
        if self.record:
            return Fix(f"envkit repair {catalog.reference_to(self.record)}", "repair")
        return Fix(replacement_command(self.matrix, self.entry, self.python, self.target))

    @property
    def replacement(self) -> str | None:
        """Return the command that replaces a foreign environment, with one for each framework."""
        if not self.foreign:
            return None
        further = (
            replacement_command(self.matrix, entry, self.python, self.target)
            for entry in self.shared.entries[1:]
        )
        return " && ".join([self.remedy.text, *further])

    def further_frameworks(self) -> Iterator[tuple[str, "CheckContext"]]:
        """Yield the package name and a context for each framework after the first.

        It keeps only the findings about the node: one framework's faults are not another's.
        """
        about_node = [each for each in self.findings if each.check in ("driver", "gpu")]
        for index, entry in enumerate(self.shared.entries[1:], start=1):
            yield entry.package, replace(self, findings=list(about_node), framework_index=index)

    def failed(self, *checks: str) -> bool:
        """Tell whether any of some checks has failed."""
        return any(each.status == "fail" and each.check in checks for each in self.findings)
