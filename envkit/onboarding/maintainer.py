"""What a lab's maintainer does: draft the file, check it, lock it, build what is shared."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envkit.envs import catalog
from envkit.envs.record import EnvRecord, lock_of_record
from envkit.errors import EnvkitError, did_you_mean
from envkit.locks.lock import Lock
from envkit.locks.requests import name_of
from envkit.onboarding import lab_file, lab_lock
from envkit.onboarding.lab_file import Environment, LabFile, SiteChoice
from envkit.onboarding.lab_lock import LabLock, Locked, file_digest, lock_path, table_digest
from envkit.onboarding.planner import KERNEL, Planner
from envkit.planning.existing import predecessor
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.sites.loading import shipped_names
from envkit.sites.profile import Site
from envkit.system.documents import as_toml
from envkit.system.files import write_atomically
from envkit.workflows.lock import lock_for

KERAS_DATASETS = (
    *("boston_housing", "california_housing", "cifar10", "cifar100", "fashion_mnist", "imdb"),
    *("mnist", "reuters"),
)
DRAFT_HEADING = """\
# The lab's environments. A new member runs: envkit onboard envkit.toml
# `envkit lab check` validates this file, and `envkit lab lock` pins its packages.
# Also, at the top: name, datasets = ["mnist"], welcome. In [site]: account, partition, mail.
"""


def draft(records: Sequence[EnvRecord], site: Site, entry: str) -> str:
    """`entry` is for when there are no environments to describe."""
    envs = {record.name: _table_of(record) for record in records}
    file = LabFile(
        version=lab_file.FORMAT_VERSION,
        # Without it, each member gets the site's storage.
        prefix=None if site.prefix else "$SCRATCH",
        site=SiteChoice(name=site.name if site.name in set(shipped_names()) - {"local"} else None),
        envs=envs or {"main": Environment(entry=entry, packages=("pandas",))},
    )
    return DRAFT_HEADING + as_toml(file).decode()


def _table_of(layer: EnvRecord) -> Environment:
    record = layer.base or layer
    return Environment(
        entry=None if record.has_module_framework else record.entry.name,
        kind=record.kind,
        python=None if record.python == record.entry.python else record.python,
        packages=tuple(each for each in record.requested if each != KERNEL),
        cuda="modules" if record.has_module_cuda else None,
        modules=record.modules.asked if record.modules else (),
        shared=record.prefix if record.shared else None,
    )


def check(planner: Planner) -> Iterator[tuple[str, Plan | None]]:
    """Raises at the first mistake. An environment that needs the cluster's modules has no plan."""
    for name, table in planner.lab.file.envs.items():
        needs_modules = table.modules or table.cuda or planner.site.modules.load
        if needs_modules and not os.environ.get("MODULEPATH") and table.cuda != "bundled":
            if table.entry:
                planner.matrix.candidates(table.entry)
            yield name, None
        else:
            yield name, planner.plan(name, Path("/unused"), locked=False)


def doubts(planner: Planner) -> Iterator[str]:
    """What may be a mistake, or may only differ on this machine."""
    lab, file = planner.lab, planner.lab.file
    for name in file.datasets:
        if (spelling := name.lower().replace("-", "_")) not in KERAS_DATASETS:
            yield f"datasets: Keras has no {name!r}. {did_you_mean(spelling, KERAS_DATASETS)}"
    directories = {"prefix": file.prefix, "install.prefix": file.install.prefix}
    directories |= {f"envs.{name}.shared": table.shared for name, table in file.envs.items()}
    for key, told in directories.items():
        try:
            lab.directory(told or ".", key)
        except EnvkitError as error:
            yield error.message
    source = file.install.source
    if source and ":" not in source and not lab.beside(source).is_file():
        yield f"install.source: {source} is not here."


def dropped_by(plan: Plan) -> list[str]:
    old = predecessor(plan)
    wanted = set(map(name_of, plan.packages))
    return [each for each in (old.requested if old else ()) if name_of(each) not in wanted]


def to_lock(planner: Planner, *, upgrade: bool) -> list[str]:
    return [name for name in planner.lab.file.envs if upgrade or not planner.lock(name)]


def lock(planner: Planner, progress: Progress, *, upgrade: bool) -> None:
    """Saved after each environment, so that a rerun goes on where this one stopped."""
    lab = planner.lab
    locks = {name: planner.locks[name] for name in lab.file.envs if name in planner.locks}

    def save() -> None:
        document = LabLock(version=lab_lock.FORMAT_VERSION, envs=dict(sorted(locks.items())))
        write_atomically(lock_path(lab), as_toml(document))

    for name in to_lock(planner, upgrade=upgrade):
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


def shared_plans(planner: Planner) -> Iterator[tuple[str, Plan | None]]:
    """No plan for one that is as the lab file says."""
    names = [name for name, table in planner.lab.file.envs.items() if table.shared]
    if not names:
        raise EnvkitError(
            f"{planner.lab.path.name} has no shared environment.",
            'Give one a prefix on group storage: shared = "$GROUP_HOME"',
        )
    for name in names:
        path = planner.shared_path(name)
        assert path
        plan, old = planner.plan(name, path.parents[2]), catalog.at_path(path)
        if old and old.shared and old.state == "ready" and _is_as_planned(old, plan):
            yield name, None
        else:
            # A private one of that name, as after `lab init`, becomes the shared one.
            request = replace(plan.request, shared=True, update=predecessor(plan) is not None)
            yield name, replace(plan, request=request)


def has_packages_of(record: EnvRecord, lock: Lock) -> bool:
    own = lock_of_record(record)
    return (own.pypi, own.conda) == (lock.pypi, lock.conda)


def _is_as_planned(old: EnvRecord, plan: Plan) -> bool:
    modules = plan.modules.use if plan.modules else None
    facts = (plan.entry.name, plan.kind, plan.python, modules)
    if (old.entry.name, old.kind, old.python, old.modules) != facts:
        return False
    return has_packages_of(old, plan.lock) if plan.lock else set(old.planned) == set(plan.wishes)
