"""What the checks look at. Each costly fact is found once, when a check first asks."""

import os
import shlex
import socket
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from envkit.activation.runner import EnvRunner
from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.diagnosis.finding import Finding, NodeFacts
from envkit.doctor.foreign import ForeignPython, replacement
from envkit.doctor.loader import load_foreign
from envkit.envs.record import EnvRecord
from envkit.inspection.cuda_libraries import Library, load_libraries, stack_as_loaded
from envkit.inspection.python import InstalledPython, describe_python, frameworks_of
from envkit.keras.directory import KerasDir
from envkit.sites.grant import Grant
from envkit.sites.node import Driver, read_driver
from envkit.sites.profile import Site


@dataclass
class CheckContext:
    matrix: Matrix
    site: Site | None
    record: EnvRecord | None
    foreign: ForeignPython | None
    runner: EnvRunner | None
    """None if there is no environment, or its Python does not run."""
    keras: KerasDir
    """As it was before the first activation, which mends a dangling link."""
    told: Target
    """The GPUs and driver given on the command line."""
    gpu_needed_because: str | None
    quick: bool
    training_seconds: float
    grant: Grant | None = None
    """What Grid Engine lists for this job. The doctor is already kept to it."""
    findings: list[Finding] = field(default_factory=list)
    turn: int = 0
    """Which of a foreign environment's frameworks is being examined."""

    @cached_property
    def python(self) -> InstalledPython | None:
        return (
            describe_python(self.runner.python, self.runner.all_variables) if self.runner else None
        )

    @cached_property
    def builds(self) -> list[Entry]:
        """The record's entry, or what each foreign framework's own files say of it."""
        if self.record:
            return [self.record.entry]
        return frameworks_of(self.python, self.matrix) if self.python else []

    @property
    def build(self) -> Entry | None:
        return self.builds[self.turn] if self.builds else None

    def next_turn(self) -> "CheckContext | None":
        """For the next framework, which the faults of this one do not concern."""
        if not self.foreign or self.turn + 1 >= len(self.builds):
            return None
        kept = [each for each in self.findings if each.id.split(".")[0] in ("driver", "gpu")]
        context = replace(self, findings=kept, turn=self.turn + 1)
        vars(context).update(python=self.python, builds=self.builds, driver=self.driver)
        return context

    @cached_property
    def libraries(self) -> list[Library]:
        if not self.build or not self.build.is_gpu or not self.runner or not self.python:
            return []
        if self.record:
            return load_libraries(self.build, self.runner)
        return load_foreign(self.build, self.python, self.runner)

    @cached_property
    def entry(self) -> Entry | None:
        """`build`, with the CUDA that it really gets."""
        if self.record or not self.build or not self.build.stack:
            return self.build
        return structs.replace(self.build, stack=stack_as_loaded(self.build.stack, self.libraries))

    @cached_property
    def driver(self) -> Driver:
        """As the environment's own Python finds it, where there is one."""
        return read_driver(self.runner.probe if self.runner else None, try_each=True)

    @property
    def target(self) -> Target:
        return self.told.over(self.driver.target)

    @property
    def node(self) -> NodeFacts:
        host = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        here = self.driver.target
        return NodeFacts(host, self.driver.devices, here.driver, here.glibc)

    @cached_property
    def remedy(self) -> str:
        """The command that gives a sound environment."""
        if self.record:
            return f"envkit repair {shlex.quote(self.record.name)}"
        return replacement(self.matrix, self.build, self.python, self.target)

    @cached_property
    def whole_remedy(self) -> str:
        """With an environment for each further framework of a foreign one."""
        more = (replacement(self.matrix, b, self.python, self.target) for b in self.builds[1:])
        return " && ".join([self.remedy, *more])

    def failed(self, *subjects: str) -> bool:
        return any(f.status == "fail" and f.id.split(".")[0] in subjects for f in self.findings)
