"""Find what may still be using a build, on this node or another.

A job needs no write access, so the absence of a lease proves nothing. There are three witnesses:
this node's processes, the leases that activation leaves where it can, and the scheduler's queue.
"""

import contextlib
import datetime
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envkit.envs.build import read_build
from envkit.envs.kernels import kernels_naming
from envkit.envs.prefix import Mark, Prefix
from envkit.errors import EnvkitError
from envkit.sites.recognition import find_site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.base import QueuedJob, Scheduler
from envkit.sites.storage import is_network_storage
from envkit.system.processes import RunningProcess, is_alive, pid_namespace, running_processes

DAY = 24 * 3600
# Longer than most sites' time limits. It applies where nobody can be asked.
GRACE_DAYS = 14
# A scheduler's clock and the file server's differ, and schedulers count whole seconds.
_CLOCK_TOLERANCE = 2
_FIRST_PERSONAL_UID = 1000


@dataclass(frozen=True)
class Use:
    """Says why a build is kept."""

    reason: str
    is_certain: bool = False


@dataclass(frozen=True)
class _Lease:
    """Stands for a file that activation wrote: HOST,NAMESPACE,PID or job,SCHEDULER,CLUSTER."""

    path: Path
    place: str
    scope: str
    holder: str

    @property
    def is_of_jobs(self) -> bool:
        return self.place == "job"

    @property
    def is_of_this_node(self) -> bool:
        return (self.place, self.scope) == (socket.gethostname(), pid_namespace())

    @property
    def has_ended(self) -> bool:
        return self.is_of_this_node and not (self.holder.isdigit() and is_alive(int(self.holder)))


def release_ended_leases(layout: Prefix, build: Path) -> None:
    """Delete the leases of this node's shells that have ended, or have left the build."""
    for lease in _leases(layout, build):
        if lease.has_ended:
            lease.path.unlink(missing_ok=True)


class UsageSurvey:
    """Judges the builds of one prefix, and asks the system and each scheduler only once."""

    def __init__(self, layout: Prefix, *, may_write: bool) -> None:
        self._layout, self._may_write = layout, may_write
        self._queues: dict[tuple[str, bool], list[QueuedJob] | None] = {}

    def use_of(self, build: Path, *, ignore_doubts: bool = False) -> Use | None:
        """Return the strongest reason to keep a build, or None if nothing can be using it."""
        replaced_at = self._replaced_at(build)
        for process in self._processes:
            if self._uses(process, build, replaced_at):
                return Use(f"process {process.pid} ({process.name}) is using it", is_certain=True)
        if ignore_doubts:
            return None
        reason = next(self._doubts(build, replaced_at), None)
        return Use(reason) if reason else None

    @cached_property
    def _processes(self) -> list[RunningProcess]:
        return running_processes()

    @cached_property
    def _site_scheduler(self) -> str | None:
        name = find_site(None).site.scheduler
        return name if SCHEDULERS[name].is_batch else None

    def _replaced_at(self, build: Path) -> float:
        """Return the last moment at which something new may have started on a build."""
        layout = self._layout
        retired_at = layout.retired_at(build)
        if layout.is_linked(build):
            return time.time()
        # A shell that outlived the change may have passed the old build on to jobs.
        if retired_at and not any(lease.has_ended for lease in _leases(layout, build)):
            return retired_at
        if self._may_write:
            with contextlib.suppress(OSError):
                layout.marker(build, Mark.RETIRED).touch()
                release_ended_leases(layout, build)
        return time.time()

    def _uses(self, process: RunningProcess, build: Path, replaced_at: float) -> bool:
        if process.pid == os.getpid():
            return False
        paths = [*process.paths, *process.variables.get("PATH", "").split(":")]
        paths.append(process.variables.get("ENVKIT_SHARED", ""))
        if any(f"/{build.name}/" in f"{path}/" for path in paths):
            return True
        # What was started through the environment's link had the build that was current then.
        link = f"{self._layout.environment(build.stem)}/"
        return process.started <= replaced_at and any(path.startswith(link) for path in paths)

    def _doubts(self, build: Path, replaced_at: float) -> Iterator[str]:
        leases = _leases(self._layout, build)
        for lease in leases:
            if lease.is_of_jobs or lease.has_ended:
                continue
            if lease.is_of_this_node:
                yield f"the shell with the process id {lease.holder} has activated it"
            else:
                date = datetime.date.fromtimestamp(lease.path.stat().st_mtime)
                yield f"it was activated on {lease.place} on {date}; `envkit clean` there can tell"

        if self._layout.build_of(build.stem):
            yield from (f"the Jupyter kernel {file} starts it" for file in kernels_naming(build))

        known = read_build(build)
        is_shared = bool(known and known.record.shared)
        clusters = {lease.scope: lease.holder for lease in leases if lease.is_of_jobs}
        for name in dict.fromkeys(filter(None, [self._site_scheduler, *clusters])):
            yield from self._doubts_of_scheduler(name, leases, replaced_at, is_shared)

        if time.time() < replaced_at + GRACE_DAYS * DAY:
            until = datetime.date.fromtimestamp(replaced_at + GRACE_DAYS * DAY)
            is_networked = is_network_storage(build)
            if is_shared and (is_networked or self._has_hidden_processes(replaced_at)):
                yield f"members of the group may be using it, so it stays until {until}"
            elif is_networked and not self._site_scheduler:
                yield f"other machines may be using it, so it stays until {until}"

    def _doubts_of_scheduler(
        self, name: str, leases: list[_Lease], replaced_at: float, is_shared: bool
    ) -> Iterator[str]:
        scheduler = SCHEDULERS.get(name)
        jobs = self._queue(name, scheduler, everybody=is_shared) if scheduler else None
        if scheduler is None or jobs is None:
            title = scheduler.title if scheduler else "the scheduler"
            yield f"a job may be using it, and {title} does not answer here"
            return
        for job in jobs:
            if job.submitted <= replaced_at + _CLOCK_TOLERANCE:
                yield f"job {job.id} was submitted before it was replaced, and has not ended"
        clusters = {each.holder for each in leases if each.is_of_jobs and each.scope == name}
        for cluster in sorted(filter(None, clusters)):
            if cluster != scheduler.cluster_name():
                yield f"a job on the cluster {cluster} activated it; `envkit clean` there can tell"

    def _queue(self, name: str, scheduler: Scheduler, *, everybody: bool) -> list[QueuedJob] | None:
        if (name, everybody) not in self._queues:
            try:
                self._queues[name, everybody] = scheduler.queued_jobs(everybody=everybody)
            except EnvkitError:
                self._queues[name, everybody] = None
        return self._queues[name, everybody]

    def _has_hidden_processes(self, replaced_at: float) -> bool:
        """Tell whether other people have older processes here, into which envkit cannot look."""
        return any(
            each.is_hidden and each.uid >= _FIRST_PERSONAL_UID and each.started <= replaced_at
            for each in self._processes
        )


def _leases(layout: Prefix, build: Path) -> list[_Lease]:
    leases = []
    for path in sorted(layout.leases(build).glob("*,*,*")):
        place, scope, holder = path.name.split(",", 2)
        leases.append(_Lease(path, place, scope, holder))
    return leases
