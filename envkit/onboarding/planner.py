"""Turn the environments of a lab file into plans for `create`."""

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
from envkit.locks.names import name_of
from envkit.onboarding.lab_file import Lab
from envkit.onboarding.lab_lock import (
    Locked,
    file_digest,
    is_current,
    read_lab_lock,
    table_digest,
)
from envkit.onboarding.lab_site import lab_site
from envkit.planning.plan import Plan, Request, make_plan
from envkit.projects.requested import SourceOptions
from envkit.sites.profile import Site
from envkit.sites.storage import choose_prefix
from envkit.sites.targets import Nodes, nodes_for

KERNEL = "ipykernel"


@dataclass
class Planner:
    """Plans a lab's environments for this account and this cluster."""

    lab: Lab
    matrix: Matrix
    prefix_option: str | None = None
    """The member's --prefix, which takes the place of the lab's."""

    @cached_property
    def site(self) -> Site:
        return lab_site(self.lab)

    @cached_property
    def prefix(self) -> Path:
        prefix_text, lab = self.prefix_option, self.lab
        if prefix_text is None and lab.file.prefix:
            prefix_text = lab.directory(lab.file.prefix, "prefix")
        return choose_prefix(prefix_text, self.site).path

    @cached_property
    def locks(self) -> dict[str, Locked]:
        return read_lab_lock(self.lab)

    @cached_property
    def outdated(self) -> list[str]:
        """List the environments whose lock is outdated. None is, if the lab has no lock."""
        return [name for name in self.lab.file.envs if self.locks and not self.lock(name)]

    @cached_property
    def _nodes(self) -> Nodes:
        return nodes_for(Target(), self.site, is_site_named=bool(self.lab.file.site.name))

    def lock(self, name: str) -> Lock | None:
        """Return an environment's lock, if it has one that is current."""
        locked = self.locks.get(name)
        return locked.lock if locked and is_current(self.lab, name, locked) else None

    def shared_path(self, name: str) -> Path | None:
        """Return where the maintainer builds an environment, if it is shared."""
        prefix_text = self.lab.file.envs[name].shared
        if not prefix_text:
            return None
        prefix = choose_prefix(self.lab.directory(prefix_text, f"envs.{name}.shared"))
        return Prefix(prefix.path).environment(name)

    def digest(self, name: str) -> str:
        """Hash all that decides whether a member's environment must be built again."""
        place: list[object] = [self.prefix]
        if (packed := self._packed(name)) is not None:
            place.append(packed)
        if lock := self.lock(name):
            return digest_of([lock.digest, *place])
        return digest_of([table_digest(self.lab, name), file_digest(self.lab, name), *place])

    def _packed(self, name: str) -> bool | None:
        own = self.lab.file.envs[name].packed
        return self.lab.file.packed if own is None else own

    def plan(
        self, name: str, prefix: Path, *, locked: bool = True, extras: Sequence[str] = ()
    ) -> Plan:
        """Plan one environment on a prefix.

        `extras` are a member's own packages. Where the lab names one too, the lab decides.
        """
        table, lock = self.lab.file.envs[name], self.lock(name) if locked else None
        request = Request(None, self.site, self._nodes, prefix=str(prefix), name=name, lock=lock)
        request = replace(request, packed=self._packed(name))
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
                sources=SourceOptions(conda=table.conda),
                build_tools=table.build_tools,
            )
        plan = self._make_plan(request)
        named = set(map(name_of, plan.packages))
        wanted = {}
        if table.kernel and not plan.lock:
            wanted[KERNEL] = KERNEL
        wanted |= {name_of(each): each for each in extras}
        more = [each for package, each in wanted.items() if package not in named]
        if not more:
            return plan
        return self._make_plan(replace(request, packages=(*request.packages, *more)))

    def _make_plan(self, request: Request) -> Plan:
        try:
            # Packages may be directories, named from the lab file's own.
            with contextlib.chdir(self.lab.path.parent):
                return make_plan(request, self.matrix)
        except EnvkitError as error:
            raise self.lab.error_in(f"envs.{request.name}", error) from error
