"""Draft a profile for a cluster from its scheduler, modules and variables."""

import datetime
import os
import re
import socket

from msgspec import structs

from envkit.errors import EnvkitError
from envkit.sites.loading import load_site
from envkit.sites.module_names import is_cuda, is_cudnn
from envkit.sites.modules import ModuleSystem, module_command
from envkit.sites.observations import observations
from envkit.sites.profile import FORMAT_VERSION, WORD, Partition, Site, Storage
from envkit.sites.recognition import cluster_names
from envkit.sites.schedulers import detect_scheduler
from envkit.sites.schedulers.base import Scheduler
from envkit.sites.schedulers.inventory import UNNAMED_GPU
from envkit.sites.survey import complete_by_survey, survey_of
from envkit.sites.targets import target_of
from envkit.sites.variables import user_name
from envkit.system.documents import as_toml

MAX_MODULES_LISTED = 20
# By role, best first: storage that is usually kept before storage that is usually purged.
_COMMON_PATHS = {
    "work": ("$WORK", "$WORKDIR", "$DATA", "/work/$USER"),
    "group": ("$GROUP_HOME", "$PROJECT", "$PROJECTDIR", "$PROJAPPL", "$OAK"),
    "scratch": (
        "$SCRATCH",
        "$SCRATCHDIR",
        "$VSC_SCRATCH",
        "/scratch/$USER",
        "/scratch/users/$USER",
    ),
}


def draft_site() -> Site:
    """Draft a profile for the cluster that this machine belongs to."""
    scheduler = detect_scheduler()
    generic = load_site(scheduler.name)
    if scheduler.is_batch and survey_of(generic) is None:
        raise EnvkitError(
            f"{scheduler.title} is set up here, but does not answer.", "Try again in a minute."
        )
    site = complete_by_survey(generic)
    storage = {role: found for role in _COMMON_PATHS if (found := _find_storage(role))}
    interfaces = (name for _, name in socket.if_nameindex() if re.fullmatch(r"(ib|hsn)\w*", name))
    name = _cluster_name(scheduler)
    return structs.replace(
        site,
        version=FORMAT_VERSION,
        name=name,
        title=name,
        as_of=datetime.date.today(),
        sources=(f"envkit site detect, on {socket.gethostname()}",),
        notes=tuple(_module_notes()),
        prefix=tuple(storage),
        storage=storage,
        partition={key: _with_drivers(each, site) for key, each in site.partition.items()},
        jobs=structs.replace(site.jobs, interface=next(interfaces, None)),
    )


def draft_text(site: Site) -> str:
    """Render a draft as TOML, under a comment that lists what the user must still fill in."""
    unknown = ["the account and QOS that your jobs need, as jobs.account and jobs.qos"]
    for storage in site.storage.values():
        unknown.append(f"whether {storage.path} is purged: purge_days, purge_clock")
    if not site.storage:
        unknown.append("where environments go: a [storage.ROLE] table, and prefix")
    if any(kind.gpu.architecture is None for kind in site.gpu_kinds):
        unknown.append(f"some GPUs' models, such as those marked {UNNAMED_GPU!r}")
    lines = ["# A draft. It could not find out:", *(f"# - {each}" for each in unknown), ""]
    return "\n".join(lines) + as_toml(site).decode()


def _with_drivers(partition: Partition, site: Site) -> Partition:
    seen = observations(site)
    kinds = (structs.replace(kind, driver=target_of(kind, seen).driver) for kind in partition.gpus)
    return structs.replace(partition, gpus=tuple(kinds))


def _find_storage(role: str) -> Storage | None:
    for path in _COMMON_PATHS[role]:
        directory = Storage(path=path).directory
        if directory and os.path.isdir(directory) and os.access(directory, os.W_OK):
            return Storage(path=path, shared=role == "group" and user_name() not in directory.parts)
    return None


def _cluster_name(scheduler: Scheduler) -> str:
    names = [*cluster_names().values(), scheduler.cluster_name() or ""]
    return next((name for name in names if re.fullmatch(WORD, name)), "my-cluster")


def _module_notes() -> list[str]:
    if not module_command():
        return []
    system = ModuleSystem()
    names = system.everything(system.nothing)
    groups = {
        "CUDA": filter(is_cuda, names),
        "cuDNN": filter(is_cudnn, names),
        "Python": (n for n in names if re.search(r"(^|/)(python|\w*conda|miniforge)", n, re.I)),
        "TensorFlow": (name for name in names if "tensorflow" in name.lower()),
    }
    listed = {title: list(found)[-MAX_MODULES_LISTED:] for title, found in groups.items()}
    return [f"{title} modules: {', '.join(found)}" for title, found in listed.items() if found]
