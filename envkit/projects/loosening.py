"""Resolve a project's wants, and find out which must give way where they have no solution."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from envkit.compat.packages import is_rival
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiPackage
from envkit.locks.pylock import NoSolutionError
from envkit.locks.resolve_pypi import PypiResolver, Question
from envkit.projects.wants import WITH_PIP, Project, Want, clash

Test = Callable[[Sequence[Want]], bool]


def failing(wants: Sequence[Want], passes: Test) -> list[Want]:
    """Those that fail alone. Halving takes few trials, as most of a long list is fine."""
    if not wants or passes(wants):
        return []
    half = len(wants) // 2
    return failing(wants[:half], passes) + failing(wants[half:], passes) if half else [*wants]


def smallest_failing(wants: Sequence[Want], passes: Test, held: Sequence[Want] = ()) -> list[Want]:
    """Of wants that fail together with `held`, some that still do, and none that is not needed."""
    if held and not passes(held):
        return []
    if len(wants) == 1:
        return [*wants]
    first, second = wants[: len(wants) // 2], wants[len(wants) // 2 :]
    of_second = smallest_failing(second, passes, [*held, *first])
    return smallest_failing(first, passes, [*held, *of_second]) + of_second


def _lines(wants: Sequence[Want]) -> tuple[list[str], list[str]]:
    requirements = [want.requirement for want in wants if not want.is_constraint]
    return requirements, [want.requirement for want in wants if want.is_constraint]


@dataclass
class Settlement:
    """Changes the project as it goes."""

    project: Project
    resolver: PypiResolver

    def packages(self) -> tuple[PypiPackage, ...]:
        self._avoid_compiling()
        while True:
            try:
                found = self.resolver.environment(*_lines(self.project.wants))
            except NoSolutionError as error:
                if not any(want.place for want in self.project.wants) or not self._fits([]):
                    raise
                self._give_way(error)
            else:
                return tuple(map(self._as_hashed, found))

    def _fits(self, wants: Sequence[Want]) -> bool:
        return self.resolver.fits(*_lines(wants))

    def _objection(self, wants: Sequence[Want], **options: object) -> str | None:
        """Without the framework."""
        question = replace(Question(*_lines(wants)), **options)  # type: ignore[arg-type]
        return self.resolver.objection(question)

    def _has_wheels(self, wants: Sequence[Want]) -> bool:
        return not self._objection(wants, with_dependencies=False, only_wheels=[":all:"])

    def _avoid_compiling(self) -> None:
        """An old pin often has no wheel for this Python, and users may have no compiler."""
        known = {package.pin for package in self.resolver.preferred}
        pinned = [w for w in self.project.wants if w.specifier and not w.is_constraint]
        pinned = [want for want in pinned if want.place not in ("", WITH_PIP)]
        pinned = [want for want in pinned if not want.address and want.requirement not in known]
        for want in failing(pinned, self._has_wheels):
            newest = Question([want.name], with_dependencies=False, only_wheels=[":all:"])
            wheels = [] if self.resolver.objection(newest) else self.resolver.ask(newest)
            if any(not file.name.endswith("-any.whl") for each in wheels for file in each.files):
                reason = f"PyPI has no wheel of it for Linux and Python {self.resolver.python}."
                self._loosen(want, reason)

    def _give_way(self, error: NoSolutionError) -> None:
        wants = self.project.wants
        if alone := failing(wants, self._fits):
            for want in alone:
                self._mend(want, error)
            return
        if self._fits(wants):
            raise error
        culprits = smallest_failing(wants, self._fits)
        loose = [want for want in culprits if want.place and want.specifier and not want.address]
        objection = self._objection(culprits)
        is_overruled = any(not want.place for want in culprits)
        if not loose or (objection and not is_overruled):
            raise clash(culprits, objection or error.detail)
        others = ", ".join(want.requirement for want in culprits if want is not loose[-1])
        self._loosen(loose[-1], f"It cannot hold beside {others} and {self.resolver.build.title}.")

    def _mend(self, want: Want, error: NoSolutionError) -> None:
        build, python = self.resolver.build, self.resolver.python
        own = self._objection([want], with_dependencies=False)
        is_unknown = "was not found in" in (own or "")
        words = own or self.resolver.objection(self.resolver.question(*_lines([want]))) or ""
        # Another release of it would want yet other libraries, or be years from the one asked for.
        if is_rival(want.name, build) and not own and "nvidia-" in words:
            message = f"{want} and {build.title} cannot share CUDA libraries."
            raise EnvkitError(message, "Give each an environment of its own.", words)
        if want.place and want.specifier and not want.address and self._fits([want.loosened()]):
            cause = " ".join(re.sub(r"^.*?No solution found.*\n|[^ -~]", " ", words).split())[:300]
            self._loosen(want, f"It cannot be had beside {build.title} on Python {python}: {cause}")
        elif want.place == WITH_PIP:
            raise EnvkitError(
                f"{want.label}, which pip installed, cannot be locked, so nothing was changed.",
                f"Add its folder or wheel in the same command, or: pip uninstall {want.name}",
                own or error.detail,
            )
        elif want.place and is_unknown and (want.exact or want.from_conda):
            self.project.change(want, "drop", "PyPI has no package of that name.")
            self.project.wants.remove(want)
        else:
            hint = "Check its spelling or its address, or leave it out."
            message = f"{want} cannot be installed beside {build.title} on Python {python}."
            raise EnvkitError(message, hint, words or error.detail)

    def _loosen(self, want: Want, reason: str) -> None:
        self.project.change(want, "loosen", reason)
        self.project.wants[self.project.wants.index(want)] = want.loosened()

    def _as_hashed(self, package: PypiPackage) -> PypiPackage:
        """Only the files whose sums the project lists, if it lists any."""
        want = next((w for w in self.project.wants if w.name == package.name and w.hashes), None)
        if want is None or not package.files:
            return package
        if files := tuple(file for file in package.files if file.sha256 in want.hashes):
            return structs.replace(package, files=files)
        # A wheel for every system is the file that its author had too.
        if all(file.name.endswith("-any.whl") for file in package.files):
            raise EnvkitError(
                f"{want.place}: the index's {package.files[0].name} has none of the hashes there.",
                "Do not go on until you know why. To trust the index, remove the hashes.",
            )
        reason = "None of its hashes is of a file for this system, so the index's own are locked."
        self.project.change(want, "rewrite", reason)
        return package
