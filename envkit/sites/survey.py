"""Complete a profile, and correct an old one, from what the scheduler here reports."""

import functools

from msgspec import structs

from envkit.sites.profile import Partition, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.base import Survey

# Whether to ask for a capability or a partition is a site's custom, which its profile knows.
_CUSTOMS = ("capability_resource", "gpu_partition", "cpu_partition")


def complete_by_survey(site: Site) -> Site:
    """Return a profile with what it leaves open filled in, or as it is if no scheduler answers."""
    survey = survey_of(site)
    if survey is None:
        return site
    missing = {
        key: value
        for key, value in structs.asdict(survey.jobs).items()
        if getattr(site.jobs, key) is None and not (site.partition and key in _CUSTOMS)
    }
    partitions = {
        name: _without_retired_gpus(name, partition, survey)
        for name, partition in site.partition.items()
    }
    return structs.replace(
        site, partition=partitions or survey.partitions, jobs=structs.replace(site.jobs, **missing)
    )


def surveyed_partition(site: Site, name: str) -> Partition:
    """Return what the scheduler reports of a partition that the profile does not have."""
    survey = survey_of(site)
    if survey and name in survey.partitions:
        return survey.partitions[name]
    return Partition()


def survey_of(site: Site) -> Survey | None:
    """Ask a site's scheduler about its cluster, once. Return None if it does not answer."""
    return _cached_survey(site.scheduler, site.jobs.gpu_resource)


@functools.cache
def _cached_survey(scheduler: str, gpu_resource: str | None) -> Survey | None:
    return SCHEDULERS[scheduler].survey(gpu_resource)


def _without_retired_gpus(name: str, partition: Partition, survey: Survey) -> Partition:
    # Schedulers reject a job that so much as mentions a retired kind of GPU.
    if not any(kind.type or kind.constraint for kind in partition.gpus):
        return partition
    offered = survey.selectors.get(name) or set().union(*survey.selectors.values())
    remaining = tuple(kind for kind in partition.gpus if kind.label.lower() in offered)
    reported = survey.partitions.get(name, Partition()).gpus
    return structs.replace(partition, gpus=remaining or reported or partition.gpus)
