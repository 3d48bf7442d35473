"""Turn what the user asked for into what will be built. Nothing is written or downloaded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.selection import Choice
from envkit.envs import catalog
from envkit.envs.kinds import KINDS
from envkit.envs.prefix import Prefix, checked_name, require_short
from envkit.envs.record import EnvRecord, KindName
from envkit.errors import UsageError, did_you_mean
from envkit.locks.bundle import is_bundle
from envkit.locks.lock import Lock
from envkit.locks.requests import parse_python
from envkit.planning.modules import ModulePlan
from envkit.planning.selection import choose_source
from envkit.projects.fit import fit
from envkit.projects.infer_entry import narrowed, python_for
from envkit.projects.normalize import clean
from envkit.projects.project import Project, require_unchanged
from envkit.projects.readers.detect import add_typed_dependencies, keep_requested, read_file
from envkit.sites.profile import Site
from envkit.sites.storage import ChosenPrefix, choose_prefix
from envkit.sites.targets import Nodes
from envkit.system.files import is_same_place


@dataclass(frozen=True)
class Request:
    entry: str | None
    """None if a module has the framework."""
    site: Site
    nodes: Nodes
    prefix: str | None = None
    name: str | None = None
    kind: str | None = None
    python: str | None = None
    packages: Sequence[str] = ()
    file: Path | None = None
    strict: bool = False
    modules: Sequence[str] = ()
    cuda: str | None = None
    force: bool = False
    anyway: bool = False
    lock: Lock | None = None
    """In place of a file."""
    shared: bool = False
    slim: bool = False
    update: bool = False
    """Replace the environment, but keep the user's own files, and its old build for jobs."""


@dataclass(frozen=True)
class Plan:
    request: Request
    matrix_entry: Entry
    """As the matrix has it, or as a module's own build is."""
    choice: Choice
    modules: ModulePlan | None
    name: str
    kind: KindName
    python: str
    project: Project
    """What is wanted beyond the entry, or beyond the lock."""
    lock: Lock | None
    """The user's own, to be built as it is."""
    prefix: ChosenPrefix

    @property
    def packages(self) -> tuple[str, ...]:
        is_exact = self.lock and not self.project.dependencies
        return self.lock.requested if self.lock and is_exact else tuple(self.project.requirements)

    @property
    def wishes(self) -> tuple[str, ...]:
        """The packages, and the constraints on them."""
        limits = (
            f"-c {dependency.requirement}"
            for dependency in self.project.dependencies
            if dependency.is_constraint
        )
        return (*self.packages, *limits)

    @property
    def bundle(self) -> Path | None:
        file = self.request.file
        return file.absolute() if file and is_bundle(file) else None

    @property
    def entry(self) -> Entry:
        """The entry, with the CUDA that it gets here."""
        return self.choice.entry

    @property
    def layout(self) -> Prefix:
        return Prefix(self.prefix.path)

    @property
    def path(self) -> Path:
        return self.layout.environment(self.name)

    def is_elsewhere_than(self, record: EnvRecord) -> bool:
        return not is_same_place(record.layout.envs, self.layout.envs)


def make_plan(request: Request, matrix: Matrix) -> Plan:
    prefix = choose_prefix(request.prefix, request.site)
    if os.path.exists(prefix.path / "envkit/__init__.py"):
        raise UsageError(f"{prefix.path} holds envkit's own source.", "Choose another --prefix.")
    given = read_file(request.file) if request.file else request.lock
    lock = given if isinstance(given, Lock) else None
    project = given if isinstance(given, Project) else Project()
    add_typed_dependencies(request.packages, project)
    clean(project, matrix)
    typed = request.entry
    if lock:
        matrix, request = _as_locked(matrix, request, lock)
        typed = request.entry
    elif given:
        matrix, typed = narrowed(matrix, project, typed, anyway=request.anyway)
    source = choose_source(
        matrix,
        typed,
        request.site,
        request.nodes,
        kind=None if request.kind is None else _parse_kind(request.kind),
        python=request.python,
        modules=request.modules,
        cuda=request.cuda,
        anyway=request.anyway,
        usual_python=partial(python_for, project),
    )
    entry = source.choice.entry
    fit(project, entry, source.python)
    if request.strict:
        require_unchanged(project.changes)
    if lock and project.dependencies:
        keep_requested(lock, project)
    plan = Plan(
        request=request,
        matrix_entry=source.entry,
        choice=source.choice,
        modules=source.modules,
        name=entry.name if request.name is None else checked_name(request.name),
        kind=source.kind,
        python=source.python,
        project=project,
        lock=lock,
        prefix=prefix,
    )
    if not prefix.is_explicit and (known := existing_env(plan)) and known.path.parent.exists():
        plan = replace(plan, prefix=ChosenPrefix(Path(known.prefix), f"where {plan.name} is"))
    require_short(plan.layout, plan.name)
    return plan


def _as_locked(matrix: Matrix, request: Request, lock: Lock) -> tuple[Matrix, Request]:
    """The request that makes a lock's environment again. The kind may be another."""
    origin, file = lock.origin, request.file
    if request.packages and file and is_bundle(file):
        raise UsageError("A bundle has only its own packages.", "Create it, then use `envkit add`.")
    is_other = request.entry and lock.entry not in [
        b.name for b in matrix.candidates(request.entry)
    ]
    if is_other or (request.python and parse_python(request.python) != lock.python):
        raise UsageError(
            f"{file} locks {lock.entry} on Python {lock.python}.",
            "Leave out the entry and --python.",
        )
    request = replace(request, entry=lock.entry, python=lock.python)
    if origin is None:
        return matrix, request
    if not origin.has_module_framework:
        entry = origin.decoded_entry
        known = [b for b in matrix.entries if (b.name, b.version) == (entry.name, entry.version)]
        matrix = matrix if known else Matrix((entry,))
    return matrix, replace(
        request,
        entry=None if origin.has_module_framework else lock.entry,
        kind=request.kind or origin.kind,
        modules=request.modules or origin.modules or ["none"],
        cuda=request.cuda or ("modules" if origin.has_module_cuda else "bundled"),
    )


def existing_env(plan: Plan) -> EnvRecord | None:
    try:
        here = catalog.at_path(plan.path) if plan.prefix.is_explicit else None
        return here or catalog.by_name(plan.name)
    except UsageError:
        if plan.request.force:
            return None
        raise


def _parse_kind(typed: str) -> KindName:
    wanted = typed.strip().lower().replace("virtualenv", "venv")
    for kind in KINDS:
        if kind == wanted:
            return kind
    raise UsageError(
        f"There is no kind {typed!r}.", f"{did_you_mean(wanted, KINDS)}Use conda, venv or target."
    )
