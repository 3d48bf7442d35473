"""Resolve a project's wants, and find out which must give way where they have no solution."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from envkit.compat.packages import is_rival
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiPackage
from envkit.locks.pylock import NoSolutionError
from envkit.locks.resolve_pypi import PypiResolver, ResolveRequest
from envkit.projects.project import WITH_PIP, Dependency, Project, clash

Test = Callable[[Sequence[Dependency]], bool]


def failing(dependencies: Sequence[Dependency], passes: Test) -> list[Dependency]:
    """Those that fail alone. Halving takes few trials, as most of a long list is fine."""
    if not dependencies or passes(dependencies):
        return []
    half = len(dependencies) // 2
    return (
        failing(dependencies[:half], passes) + failing(dependencies[half:], passes)
        if half
        else [*dependencies]
    )


def smallest_failing(
    dependencies: Sequence[Dependency], passes: Test, held: Sequence[Dependency] = ()
) -> list[Dependency]:
    """Of wants that fail together with `held`, some that still do, and none that is not needed."""
    if held and not passes(held):
        return []
    if len(dependencies) == 1:
        return [*dependencies]
    first, second = dependencies[: len(dependencies) // 2], dependencies[len(dependencies) // 2 :]
    of_second = smallest_failing(second, passes, [*held, *first])
    return smallest_failing(first, passes, [*held, *of_second]) + of_second


def _lines(dependencies: Sequence[Dependency]) -> tuple[list[str], list[str]]:
    requirements = [
        dependency.requirement for dependency in dependencies if not dependency.is_constraint
    ]
    return requirements, [
        dependency.requirement for dependency in dependencies if dependency.is_constraint
    ]


@dataclass
class RelaxingResolver:
    """Changes the project as it goes."""

    project: Project
    resolver: PypiResolver

    def packages(self) -> tuple[PypiPackage, ...]:
        self._avoid_compiling()
        while True:
            try:
                found = self.resolver.environment(*_lines(self.project.dependencies))
            except NoSolutionError as error:
                if not any(
                    dependency.place for dependency in self.project.dependencies
                ) or not self._fits([]):
                    raise
                self._give_way(error)
            else:
                return tuple(map(self._as_hashed, found))

    def _fits(self, dependencies: Sequence[Dependency]) -> bool:
        return self.resolver.fits(*_lines(dependencies))

    def _objection(self, dependencies: Sequence[Dependency], **options: object) -> str | None:
        """Without the framework."""
        question = replace(ResolveRequest(*_lines(dependencies)), **options)  # type: ignore[arg-type]
        return self.resolver.conflict(question)

    def _has_wheels(self, dependencies: Sequence[Dependency]) -> bool:
        return not self._objection(dependencies, with_dependencies=False, only_wheels=[":all:"])

    def _avoid_compiling(self) -> None:
        """An old pin often has no wheel for this Python, and users may have no compiler."""
        known = {package.pin for package in self.resolver.preferred}
        pinned = [w for w in self.project.dependencies if w.specifier and not w.is_constraint]
        pinned = [dependency for dependency in pinned if dependency.place not in ("", WITH_PIP)]
        pinned = [
            dependency
            for dependency in pinned
            if not dependency.url and dependency.requirement not in known
        ]
        for dependency in failing(pinned, self._has_wheels):
            newest = ResolveRequest(
                [dependency.name], with_dependencies=False, only_wheels=[":all:"]
            )
            wheels = [] if self.resolver.conflict(newest) else self.resolver.ask(newest)
            if any(not file.name.endswith("-any.whl") for each in wheels for file in each.files):
                reason = f"PyPI has no wheel of it for Linux and Python {self.resolver.python}."
                self._loosen(dependency, reason)

    def _give_way(self, error: NoSolutionError) -> None:
        dependencies = self.project.dependencies
        if alone := failing(dependencies, self._fits):
            for dependency in alone:
                self._mend(dependency, error)
            return
        if self._fits(dependencies):
            raise error
        culprits = smallest_failing(dependencies, self._fits)
        loose = [
            dependency
            for dependency in culprits
            if dependency.place and dependency.specifier and not dependency.url
        ]
        conflict = self._objection(culprits)
        is_overruled = any(not dependency.place for dependency in culprits)
        if not loose or (conflict and not is_overruled):
            raise clash(culprits, conflict or error.detail)
        others = ", ".join(
            dependency.requirement for dependency in culprits if dependency is not loose[-1]
        )
        self._loosen(loose[-1], f"It cannot hold beside {others} and {self.resolver.entry.title}.")

    def _mend(self, dependency: Dependency, error: NoSolutionError) -> None:
        entry, python = self.resolver.entry, self.resolver.python
        own = self._objection([dependency], with_dependencies=False)
        is_unknown = "was not found in" in (own or "")
        words = own or self.resolver.conflict(self.resolver.question(*_lines([dependency]))) or ""
        # Another release of it would want yet other libraries, or be years from the one asked for.
        if is_rival(dependency.name, entry) and not own and "nvidia-" in words:
            message = f"{dependency} and {entry.title} cannot share CUDA libraries."
            raise EnvkitError(message, "Give each an environment of its own.", words)
        if (
            dependency.place
            and dependency.specifier
            and not dependency.url
            and self._fits([dependency.loosened()])
        ):
            cause = " ".join(re.sub(r"^.*?No solution found.*\n|[^ -~]", " ", words).split())[:300]
            self._loosen(
                dependency, f"It cannot be had beside {entry.title} on Python {python}: {cause}"
            )
        elif dependency.place == WITH_PIP:
            raise EnvkitError(
                f"{dependency.label}, which pip installed, cannot be locked, "
                "so nothing was changed.",
                f"Add its folder or wheel in the same command, or: pip uninstall {dependency.name}",
                own or error.detail,
            )
        elif dependency.place and is_unknown and (dependency.exact or dependency.from_conda):
            self.project.change(dependency, "drop", "PyPI has no package of that name.")
            self.project.dependencies.remove(dependency)
        else:
            hint = "Check its spelling or its address, or leave it out."
            message = f"{dependency} cannot be installed beside {entry.title} on Python {python}."
            raise EnvkitError(message, hint, words or error.detail)

    def _loosen(self, dependency: Dependency, reason: str) -> None:
        self.project.change(dependency, "loosen", reason)
        self.project.dependencies[self.project.dependencies.index(dependency)] = (
            dependency.loosened()
        )

    def _as_hashed(self, package: PypiPackage) -> PypiPackage:
        """Only the files whose sums the project lists, if it lists any."""
        dependency = next(
            (w for w in self.project.dependencies if w.name == package.name and w.hashes), None
        )
        if dependency is None or not package.files:
            return package
        if files := tuple(file for file in package.files if file.sha256 in dependency.hashes):
            return structs.replace(package, files=files)
        # A wheel for every system is the file that its author had too.
        if all(file.name.endswith("-any.whl") for file in package.files):
            raise EnvkitError(
                f"{dependency.place}: the index's {package.files[0].name} has none "
                "of the hashes there.",
                "Do not go on until you know why. To trust the index, remove the hashes.",
            )
        reason = "None of its hashes is of a file for this system, so the index's own are locked."
        self.project.change(dependency, "rewrite", reason)
        return package
