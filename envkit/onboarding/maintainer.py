"""Do a lab maintainer's tasks: draft the lab file, check it, lock it, and build what is shared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envkit.activation.modulefile import publish
from envkit.compat.matrix import Matrix
from envkit.compat.selection import newest_for_nodes
from envkit.compat.verdict import Target
from envkit.envs import catalog
from envkit.envs.home_copies import lock_of_record
from envkit.envs.record import EnvRecord
from envkit.envs.state import state_of
from envkit.errors import EnvkitError, did_you_mean
from envkit.locks.lock import Lock
from envkit.locks.names import name_of
from envkit.onboarding import lab_file, lab_lock
from envkit.onboarding.lab_file import Environment, LabFile, SiteChoice
from envkit.onboarding.lab_lock import LabLock, Locked, file_digest, lock_path, table_digest
from envkit.onboarding.planner import KERNEL, Planner
from envkit.planning.existing import check_place
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.releases.exact import with_named_release
from envkit.sites.loading import shipped_names
from envkit.sites.node import require_supported_machine
from envkit.sites.profile import Site
from envkit.sites.schedulers import NO_SCHEDULER
from envkit.sites.targets import nodes_for
from envkit.system.documents import as_toml
from envkit.system.outputs import OutputKind, require_replaceable, write_output
from envkit.workflows.create import create
from envkit.workflows.lock import lock_for

KERAS_DATASETS = (
    *("boston_housing", "california_housing", "cifar10", "cifar100", "fashion_mnist", "imdb"),
    *("mnist", "reuters"),
)
LAB_FILE = OutputKind("Edit it, or name another file.")
# Whatever is at its path has been read as a lab's lock by then.
LAB_LOCK = OutputKind("Move it away.", start=b"")
DRAFT_HEADING = """\
# The lab's environments. A new member runs: envkit onboard envkit.toml
# `envkit lab check` validates this file, and `envkit lab lock` pins its packages.
# Also, at the top: name, datasets = ["mnist"], welcome. In [site]: account, partition, mail.
"""


@dataclass(frozen=True)
class SharedPlan:
    """Says what `lab build` does for one shared environment."""

    name: str
    path: Path
    plan: Plan | None
    """None if it is already as the lab file says."""
    dropped: Sequence[str] = ()
    """The packages that it has now, and that the lab file does not list."""


def draft_lab_file(
    path: Path, site: Site, matrix: Matrix, *, is_site_named: bool, dry_run: bool
) -> str:
    """Write a first lab file from the user's environments, or else for the newest TensorFlow."""
    require_replaceable(path, LAB_FILE)
    nodes = nodes_for(Target(), site, is_site_named=is_site_named).targets
    text = _draft_text(catalog.everything(), site, newest_for_nodes(matrix, "tf-gpu", nodes).name)
    if not dry_run:
        write_output(path, os.fsencode(text), LAB_FILE)
    return text


def _draft_text(records: Sequence[EnvRecord], site: Site, entry: str) -> str:
    envs = {record.name: _table_of(record) for record in records}
    is_shipped_cluster = site.name in shipped_names() and site.name != NO_SCHEDULER.name
    file = LabFile(
        version=lab_file.FORMAT_VERSION,
        # Without it, each member gets the site's storage.
        prefix=None if site.prefix else "$SCRATCH",
        site=SiteChoice(name=site.name if is_shipped_cluster else None),
        envs=envs or {"main": Environment(entry=entry, packages=("pandas",))},
    )
    return DRAFT_HEADING + as_toml(file).decode()


def _table_of(layer: EnvRecord) -> Environment:
    record = layer.base or layer
    return Environment(
        entry=None if record.has_module_framework else record.entry.exact_name,
        kind=record.kind,
        python=None if record.python == record.entry.python else record.python,
        packages=tuple(each for each in record.requested if each != KERNEL),
        conda=record.conda_specs,
        build_tools=record.has_build_tools,
        cuda="modules" if record.has_module_cuda else None,
        modules=record.modules.asked if record.modules else (),
        packed=record.packed or None,
        shared=record.prefix if record.shared else None,
    )


def check_environments(planner: Planner) -> dict[str, Plan | None]:
    """Plan each environment, and raise at the first mistake.

    One that needs the cluster's modules, where there are none, has no plan.
    """
    plans: dict[str, Plan | None] = {}
    for name, table in planner.lab.file.envs.items():
        needs_modules = table.modules or table.cuda or planner.site.modules.load
        if needs_modules and not os.environ.get("MODULEPATH") and table.cuda != "bundled":
            if table.entry:
                with_named_release(planner.matrix, table.entry).candidates(table.entry)
            plans[name] = None
        else:
            plans[name] = planner.plan(name, Path("/unused"), locked=False)
    return plans


def lab_warnings(planner: Planner) -> list[str]:
    """List what may be a mistake in the lab file, or may only differ on this machine."""
    lab, file = planner.lab, planner.lab.file
    warnings = []
    for name in file.datasets:
        if (spelling := name.lower().replace("-", "_")) not in KERAS_DATASETS:
            suggestion = did_you_mean(spelling, KERAS_DATASETS)
            warnings.append(f"datasets: Keras has no {name!r}. {suggestion}")
    directories = {"prefix": file.prefix, "install.prefix": file.install.prefix}
    directories |= {f"envs.{name}.shared": table.shared for name, table in file.envs.items()}
    for key, directory in directories.items():
        try:
            lab.directory(directory or ".", key)
        except EnvkitError as error:
            warnings.append(error.message)
    source = file.install.source
    if source and ":" not in source and not lab.beside(source).is_file():
        warnings.append(f"install.source: {source} is not here.")
    return warnings


def names_to_lock(planner: Planner, *, upgrade: bool) -> list[str]:
    """List the environments whose lock is missing or outdated, or all of them to upgrade."""
    return [name for name in planner.lab.file.envs if upgrade or not planner.lock(name)]


def lock_lab(planner: Planner, progress: Progress, *, upgrade: bool) -> None:
    """Resolve the lab's environments.

    The lock is saved after each one, so that a rerun goes on where this one stopped.
    """
    require_supported_machine()
    lab = planner.lab
    locks = {name: planner.locks[name] for name in lab.file.envs if name in planner.locks}

    def save() -> None:
        document = LabLock(version=lab_lock.FORMAT_VERSION, envs=dict(sorted(locks.items())))
        write_output(lock_path(lab), as_toml(document), LAB_LOCK)

    for name in names_to_lock(planner, upgrade=upgrade):
        plan = planner.plan(name, planner.prefix, locked=False)
        progress.say(f"Locking {name}: {plan.entry.name}, with Python {plan.python}")
        for change in plan.project.changes:
            progress.say(str(change))
        earlier = None if upgrade or name not in locks else locks[name].lock
        resolved = lock_for(plan, earlier, progress)
        if local := [each.name for each in resolved.pypi if "file://" in (each.source or "")]:
            progress.warn(f"{', '.join(local)}: locked by its path here, which members must have.")
        digests = {"table": table_digest(lab, name), "file": file_digest(lab, name)}
        locks[name] = Locked(**digests, lock=resolved)
        save()
    if planner.locks.keys() - locks.keys():
        save()


def plan_shared(planner: Planner) -> list[SharedPlan]:
    """Compare each shared environment with the lab file."""
    require_supported_machine()
    if planner.outdated:
        raise EnvkitError("The lock is outdated.", "First run: envkit lab lock")
    paths = {name: planner.shared_path(name) for name in planner.lab.file.envs}
    plans = [_plan_one_shared(planner, name, path) for name, path in paths.items() if path]
    if not plans:
        raise EnvkitError(
            f"{planner.lab.path.name} has no shared environment.",
            'Give one a prefix on group storage: shared = "$GROUP_HOME"',
        )
    return plans


def build_shared(plan: Plan, progress: Progress) -> None:
    """Build or update a shared environment, and publish its modulefile."""
    publish(create(plan, progress, link_keras=False).record)


def _plan_one_shared(planner: Planner, name: str, path: Path) -> SharedPlan:
    plan, current = planner.plan(name, path.parents[2]), catalog.at_path(path)
    if (
        current
        and current.shared
        and state_of(current) == "ready"
        and _is_as_planned(current, plan)
    ):
        return SharedPlan(name, path, None)
    # A private one of that name, as after `lab init`, becomes the shared one.
    old = check_place(plan)
    plan = replace(plan, request=replace(plan.request, shared=True, update=old is not None))
    if old is None:
        return SharedPlan(name, path, plan)
    listed = set(map(name_of, plan.packages))
    return SharedPlan(
        name, path, plan, [each for each in old.requested if name_of(each) not in listed]
    )


def has_packages_of(record: EnvRecord, lock: Lock) -> bool:
    """Tell whether an environment was built from exactly a lock's packages."""
    own = lock_of_record(record)
    return (own.pypi, own.conda) == (lock.pypi, lock.conda)


def _is_as_planned(old: EnvRecord, plan: Plan) -> bool:
    planned = (plan.entry.name, plan.kind, plan.python, plan.module_use)
    if (old.entry.name, old.kind, old.python, old.modules) != planned:
        return False
    if plan.request.packed not in (None, old.packed):
        return False
    if plan.lock:
        return has_packages_of(old, plan.lock)
    return set(old.planned) == set(plan.packages_and_constraints)
