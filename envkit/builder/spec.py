"""A recipe from a record: what `add`, `repair` and `adopt` start from."""

import os
from dataclasses import replace

from msgspec import structs

from envkit.activation.runner import activated_command, require_activatable
from envkit.builder.pipeline import BuildSpec
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.inspection.python import describe_python
from envkit.locks.lock import Lock
from envkit.planning.modules import ModulePlan, python_of, with_cuda
from envkit.projects.project import Project
from envkit.sites.modules import ModuleSystem


def spec_from_record(record: EnvRecord, lock: Lock | None, project: Project) -> BuildSpec:
    spec = BuildSpec(record, record.entry, project, lock, is_base_given=True)
    if record.modules:
        system = ModuleSystem()
        loaded = system.load(record.modules.loaded)
        spec = replace(spec, libraries=tuple(loaded.added("LD_LIBRARY_PATH")))
    if record.base:
        return _on_top_of(record.base, spec)
    if not record.modules:
        return spec
    python = python_of(loaded, or_the_systems=True) if record.modules.framework else None
    framework = record.entry if python else None
    plan = ModulePlan(system, record.modules.asked, loaded, python, framework)
    cuda = with_cuda(plan, record.entry, lambda build: True).cuda if record.modules.cuda else None
    provided = python.packages if python else None
    return replace(spec, module_cuda=cuda.files if cuda else {}, provided=provided)


def _on_top_of(base: EnvRecord, spec: BuildSpec) -> BuildSpec:
    python = describe_python(activated_command(require_activatable(base), ["python"]), os.environ)
    if python is None:
        raise EnvkitError(
            f"The Python of {base.path} does not start for you.",
            f"To see why: envkit doctor {base.path}",
        )
    stack = base.entry.stack and structs.replace(base.entry.stack, wheels=())
    return replace(spec, entry=structs.replace(base.entry, stack=stack), provided=python.packages)
