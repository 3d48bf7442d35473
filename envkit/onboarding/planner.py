"""From an environment's table in the lab file to a plan for `create`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envkit.compat.matrix import Matrix
from envkit.compat.verdict import Target
from envkit.envs.prefix import Prefix
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock, digest_of
from envkit.locks.requests import name_of
from envkit.onboarding.lab_file import Lab
from envkit.onboarding.lab_lock import (
    Locked,
    file_digest,
    is_current,
    read_lab_lock,
    table_digest,
)
from envkit.onboarding.lab_site import site_of
from envkit.planning.plan import Plan, Request, make_plan
from envkit.sites.profile import Site
from envkit.sites.storage import choose_prefix
from envkit.sites.targets import Nodes, nodes_for

KERNEL = "ipykernel"


@dataclass
class Planner:
    lab: Lab
    matrix: Matrix
    told_prefix: str | None = None
    """In place of the lab's."""

    @cached_property
    def site(self) -> Site:
        return site_of(self.lab)

    @cached_property
    def prefix(self) -> Path:
        told, lab = self.told_prefix, self.lab
        if told is None and lab.file.prefix:
            told = lab.directory(lab.file.prefix, "prefix")
        return choose_prefix(told, self.site).path

    @cached_property
    def locks(self) -> dict[str, Locked]:
        return read_lab_lock(self.lab)

    @cached_property
    def outdated(self) -> list[str]:
        """None is, if the lab has no lock."""
        return [name for name in self.lab.file.envs if self.locks and not self.lock(name)]

    @cached_property
    def _nodes(self) -> Nodes:
        return nodes_for(Target(), self.site, is_site_named=bool(self.lab.file.site.name))

    def lock(self, name: str) -> Lock | None:
        locked = self.locks.get(name)
        return locked.lock if locked and is_current(self.lab, name, locked) else None

    def shared_path(self, name: str) -> Path | None:
        told = self.lab.file.envs[name].shared
        if not told:
            return None
        prefix = choose_prefix(self.lab.directory(told, f"envs.{name}.shared"))
        return Prefix(prefix.path).environment(name)

    def digest(self, name: str) -> str:
        """Changes when the environment must."""
        if lock := self.lock(name):
            return digest_of([lock.digest, self.prefix])
        return digest_of([table_digest(self.lab, name), file_digest(self.lab, name), self.prefix])

    def plan(
        self, name: str, prefix: Path, *, locked: bool = True, extras: Sequence[str] = ()
    ) -> Plan:
        """`extras` are a member's own packages. Where the lab names one too, the lab decides."""
        table, lock = self.lab.file.envs[name], self.lock(name) if locked else None
        request = Request(None, self.site, self._nodes, prefix=str(prefix), name=name, lock=lock)
        if lock is None:
            request = replace(
                request,
                entry=table.entry,
                kind=table.kind,
                python=table.python,
                packages=table.packages,
                file=self.lab.beside(table.file) if table.file else None,
                modules=table.modules,
                cuda=table.cuda,
            )
        plan = self._made(request)
        named = set(map(name_of, plan.packages))
        wants_kernel = table.kernel and not plan.lock
        wanted = {name_of(each): each for each in (*[KERNEL] * wants_kernel, *extras)}
        more = [each for package, each in wanted.items() if package not in named]
        return self._made(replace(request, packages=(*request.packages, *more))) if more else plan

    def _made(self, request: Request) -> Plan:
        try:
            # Packages may be folders, named from the lab file's own.
            with contextlib.chdir(self.lab.path.parent):
                return make_plan(request, self.matrix)
        except EnvkitError as error:
            raise self.lab.error_in(f"envs.{request.name}", error) from error
