"""Build an environment, prove it, and only then let it exist."""

import datetime
from dataclasses import dataclass, replace

import msgspec

from envkit.envs.assemble import assemble, vital_files
from envkit.envs.footprint import note_cached, require_space
from envkit.envs.installers import Installer
from envkit.envs.interpreters import find_interpreter
from envkit.envs.kinds import KINDS
from envkit.envs.layout import PRIVATE
from envkit.envs.plan import Plan, is_already_done, predecessor
from envkit.envs.proof import prove
from envkit.envs.record import FORMAT_VERSION, LOCK, EnvRecord, remember, write_record
from envkit.envs.remove import remove_files
from envkit.envs.workshop import workshop
from envkit.locks.lock import Lock, current_lock, stored_lock, without_cuda, write_lock
from envkit.locks.resolve import resolve, resolve_overlay
from envkit.progress import Progress
from envkit.registries.workspace import Workspace
from envkit.sites.storage import require_writable
from envkit.system.files import link_relatively


@dataclass(frozen=True)
class Created:
    record: EnvRecord
    proof: str | None
    """None if the environment was there already."""


def create(plan: Plan, progress: Progress) -> Created:
    old = predecessor(plan)
    if is_already_done(plan, old) and old:
        return _remembered(Created(old, None), progress)
    for folder in (plan.layout.envs, plan.layout.builds, plan.layout.cache):
        require_writable(folder, "Choose a --prefix of your own, on scratch or group storage.")
    require_space(plan)
    with workshop(plan.layout, progress) as workspace:
        # Another envkit may have made it while this one waited.
        old = predecessor(plan)
        if is_already_done(plan, old) and old:
            return _remembered(Created(old, None), progress)
        created = _remembered(_build(plan, workspace, progress), progress)
    if old and plan.is_elsewhere_than(old):
        remove_files(old, progress)
    return created


def _build(plan: Plan, workspace: Workspace, progress: Progress) -> Created:
    modules = plan.modules
    if modules and modules.python:
        workspace = replace(workspace, libraries=tuple(modules.loaded.added("LD_LIBRARY_PATH")))
    lock = _lock_for(plan, workspace, progress)
    interpreter = modules.interpreter if modules else None
    if not interpreter and KINDS[plan.kind].can_use_machine_python:
        interpreter = find_interpreter(plan.python)
    if interpreter:
        progress.say(f"Using this machine's Python {plan.python}: {interpreter}")
    record = EnvRecord(
        version=FORMAT_VERSION,
        name=plan.name,
        kind=plan.kind,
        prefix=str(plan.prefix.path),
        created=datetime.datetime.now(datetime.UTC),
        python=plan.python,
        interpreter=str(interpreter) if interpreter else None,
        requested=plan.packages,
        entry=msgspec.structs.replace(plan.build, locks=""),
        modules=modules.use if modules else None,
    )
    build = plan.layout.new_build(plan.name)
    plan.layout.mark_disposable(build)
    (build / PRIVATE).mkdir(parents=True)
    installer = Installer(workspace, progress, thorough=plan.request.force)
    assemble(record, lock, build, installer, modules.cuda.files if modules and modules.cuda else {})
    progress.say(f"Checking that {plan.build.title} works")
    proof = prove(record, build, workspace.temporary)
    record = msgspec.structs.replace(record, vital=vital_files(record, build))
    write_lock(build / PRIVATE / LOCK, lock)
    write_record(build / PRIVATE, record)
    note_cached(plan)
    # The place was free when the build began, which was minutes ago.
    predecessor(plan)
    if replaced := plan.layout.build_of(plan.name):
        plan.layout.mark_disposable(replaced)
    link_relatively(plan.path, build)
    return Created(record, proof)


def _lock_for(plan: Plan, workspace: Workspace, progress: Progress) -> Lock:
    modules, entry = plan.modules, plan.entry
    if modules and modules.framework and modules.python:
        progress.say(f"Resolving packages beside the module's {len(modules.python.packages)}")
        return resolve_overlay(entry, plan.packages, modules.python.packages, workspace)
    lock = current_lock(entry)
    if not lock or lock.python != plan.python or plan.packages:
        progress.say(f"Resolving packages for Python {plan.python} under the entry's pins")
        lock = resolve(entry, plan.python, plan.packages, workspace, base=stored_lock(entry))
    return (
        without_cuda(lock, entry, modules.cuda.stack.wheels) if modules and modules.cuda else lock
    )


def _remembered(created: Created, progress: Progress) -> Created:
    try:
        remember(created.record)
    except OSError as error:
        progress.warn(
            f"Cannot keep a record of it in your home folder ({error.strerror}). Until you repeat "
            f"this command with a writable home, name it by its path: {created.record.path}"
        )
    return created
