"""Turn what the user asked for into what will be built. Nothing is written or downloaded."""

import contextlib
import datetime
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from envkit.compat.entry import Entry, UnusableEntryError
from envkit.compat.matrix import Matrix
from envkit.compat.pythons import parse_python
from envkit.compat.toolchain import architectures_for
from envkit.compat.versions import numbers, series
from envkit.envs import catalog
from envkit.envs.kinds import KINDS
from envkit.envs.prefix import Prefix, checked_name, require_short
from envkit.envs.record import CONDA_PREFIX, CONSTRAINT_PREFIX, EnvRecord, KindName, ModuleUse
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.locks.bundle import is_bundle
from envkit.locks.lock import Lock
from envkit.planning.framework_build import choose_build
from envkit.planning.given_file import leave_out, redirect_local_sources
from envkit.planning.modules import ModulePlan
from envkit.planning.other_platform import require_possible_from_here
from envkit.planning.selection import Selection, select
from envkit.projects.changes import require_unchanged
from envkit.projects.choose_release import nearest_to, running_most, with_resolving_date
from envkit.projects.conda_packages import request_of
from envkit.projects.dating import with_date
from envkit.projects.fit import fit
from envkit.projects.infer_entry import narrow_matrix, python_for
from envkit.projects.investigate import investigate
from envkit.projects.normalize import normalize
from envkit.projects.project import Project
from envkit.projects.requested import (
    SourceOptions,
    with_command_line,
    with_earlier_requests,
    with_source_options,
)
from envkit.releases.exact import with_named_release
from envkit.sites.profile import Site
from envkit.sites.storage import ChosenPrefix, choose_prefix
from envkit.sites.targets import Nodes
from envkit.system.files import is_same_place


@dataclass(frozen=True)
class Request:
    """Holds the options of `create`, as the user or a lab file gave them."""

    entry: str | None
    """None if a module or a file decides the framework."""
    site: Site
    nodes: Nodes
    prefix: str | None = None
    name: str | None = None
    kind: str | None = None
    python: str | None = None
    packages: Sequence[str] = ()
    without: Sequence[str] = ()
    """The packages of the file to leave out."""
    file: Path | None = None
    strict: bool = False
    modules: Sequence[str] = ()
    cuda: str | None = None
    force: bool = False
    anyway: bool = False
    lock: Lock | None = None
    """A lock that is read already, in place of a file."""
    shared: bool = False
    slim: bool = False
    packed: bool | None = None
    """None leaves it as the environment of that name is, or else to the site."""
    update: bool = False
    """Replace the environment, but keep what pip has changed in it."""
    sources: SourceOptions = field(default_factory=SourceOptions)
    build_tools: bool = False
    extras: Sequence[str] = ()
    """The optional groups of the file to install too."""
    as_of: datetime.date | None = None


@dataclass(frozen=True)
class Plan:
    """Says what will be built, and where."""

    request: Request
    selection: Selection
    name: str
    project: Project
    """The packages that are wanted beyond the entry, or beyond the lock."""
    lock: Lock | None
    """The user's own lock, to be built as it is."""
    prefix: ChosenPrefix
    compiles_for: tuple[int, ...] | None = None
    """With build tools: the GPU architectures that extensions get code for."""
    is_packed: bool = False

    @property
    def entry(self) -> Entry:
        """Return the entry, with the CUDA that it gets here."""
        return self.selection.choice.entry

    @property
    def kind(self) -> KindName:
        return self.selection.kind

    @property
    def python(self) -> str:
        return self.selection.python

    @property
    def modules(self) -> ModulePlan | None:
        return self.selection.modules

    @property
    def module_use(self) -> ModuleUse | None:
        """Return what the record will say of modules."""
        return self.modules.use if self.modules else None

    @property
    def packages(self) -> tuple[str, ...]:
        """List the requirements beyond the entry."""
        if self.lock and self.project.is_empty:
            return self.lock.requested
        return tuple(self.project.requirements)

    @property
    def conda_specs(self) -> tuple[str, ...]:
        """List the conda packages beyond the entry."""
        if self.lock and self.project.is_empty:
            return self.lock.conda_requested.specs
        return request_of(self.project, self.project.conda).specs

    @property
    def packages_and_constraints(self) -> tuple[str, ...]:
        """List the requirements, constraints and conda specs, as `EnvRecord.planned` has them."""
        constraints = [each for each in self.project.dependencies if each.is_constraint]
        return (
            *self.packages,
            *(CONSTRAINT_PREFIX + each.requirement for each in constraints),
            *(CONDA_PREFIX + spec for spec in self.conda_specs),
        )

    @property
    def followed_files(self) -> dict[str, tuple[str, ...]]:
        """Map the project's file to the packages that it lists, for `add --file` to compare."""
        if self.request.file is None or self.lock:
            return {}
        return {os.path.abspath(self.request.file): self.project.names_from_files}

    @property
    def bundle(self) -> Path | None:
        """Return the file that was given, if it is a bundle."""
        file = self.request.file
        return file.absolute() if file and is_bundle(file) else None

    @property
    def layout(self) -> Prefix:
        return Prefix(self.prefix.path)

    @property
    def path(self) -> Path:
        return self.layout.environment(self.name)

    def is_elsewhere_than(self, record: EnvRecord) -> bool:
        """Tell whether it is for another prefix than an environment is on."""
        return not is_same_place(record.layout.envs, self.layout.envs)


def make_plan(request: Request, matrix: Matrix) -> Plan:
    """Check a request, read its file, and choose the entry, the Python and the place."""
    prefix = choose_prefix(request.prefix, request.site)
    if os.path.exists(prefix.path / "envkit/__init__.py"):
        raise UsageError(f"{prefix.path} holds envkit's own source.", "Choose another --prefix.")
    given = leave_out(_given(request, matrix), request.without)
    lock = given if isinstance(given, Lock) else None
    project = given if isinstance(given, Project) else Project()
    project = with_command_line(with_source_options(project, request.sources), request.packages)
    project = normalize(project, matrix)
    if lock and request.file:
        lock, project = redirect_local_sources(lock, project, request.file)

    whole = matrix
    if lock:
        matrix, request = _request_for_lock(matrix, request, lock)
        entry_name = request.entry
    else:
        matrix, entry_name = (
            with_named_release(matrix, request.entry or project.entry),
            request.entry,
        )
        if given:
            matrix, entry_name, project = _narrowed(matrix, project, request)
    asked_family = None
    if entry_name and not lock:
        asked_family = matrix.candidates(entry_name)[-1].family
        nodes = () if request.anyway else request.nodes.targets
        matrix, entry_name, project = choose_build(matrix, entry_name, project, nodes, whole)
    with _offering_nearest(request, project, whole):
        selection = select(
            matrix,
            entry_name,
            request.site,
            request.nodes,
            kind=None if request.kind is None else _parse_kind(request.kind),
            python=request.python,
            modules=request.modules,
            cuda=request.cuda,
            anyway=request.anyway,
            default_python=partial(python_for, project),
        )
    entry = selection.choice.entry
    project = with_resolving_date(fit(project, entry, selection.python), entry, selection.python)
    if request.strict:
        require_unchanged(project.changes)
    compiles_for = _compiles_for(request, entry, lock)
    if lock and (not project.is_empty or compiles_for != lock.compiles_for):
        project = with_earlier_requests(project, lock)
    name = _name_for(entry, request, asked_family)
    plan = Plan(request, selection, name, project, lock, prefix, compiles_for)
    if (
        not prefix.is_explicit
        and (existing := existing_env(plan))
        and existing.path.parent.exists()
    ):
        plan = replace(plan, prefix=ChosenPrefix(Path(existing.prefix), f"where {name} is"))
    require_short(plan.layout, name)
    run_while_building = {
        f"--kind {plan.kind}": plan.kind != "venv",
        "modules": plan.modules,
        "conda packages": plan.conda_specs,
        "--build-tools": compiles_for is not None,
        "a bundle": plan.bundle,
    }
    require_possible_from_here(entry.platform, run_while_building)
    return replace(plan, is_packed=_is_packed(plan))


def _is_packed(plan: Plan) -> bool:
    if plan.request.packed is not None:
        return plan.request.packed
    with contextlib.suppress(UsageError):
        if (existing := existing_env(plan)) and existing.packed:
            return True
    return plan.request.site.packed


def _given(request: Request, matrix: Matrix) -> Project | Lock | None:
    if request.file:
        return investigate(request.file, matrix, request.extras, request.as_of)
    if request.extras:
        raise UsageError("--extra takes an optional group of a file.", "Give one with --file.")
    return with_date(Project(), request.as_of) if request.as_of else request.lock


def _narrowed(
    matrix: Matrix, project: Project, request: Request
) -> tuple[Matrix, str | None, Project]:
    """Choose the entries for a project. A rerun keeps the release that --name already has."""
    nodes = request.nodes.targets
    narrowed = narrow_matrix(matrix, project, request.entry, nodes, anyway=request.anyway)
    if not request.name or request.entry or request.force or request.as_of:
        return narrowed
    # A later commit, or a later envkit, may date the same file otherwise.
    with contextlib.suppress(UsageError):
        earlier = catalog.by_name(request.name)
        if earlier and narrowed[1] and not earlier.entry.is_derived:
            chosen = narrowed[0].candidates(narrowed[1])[-1]
            if earlier.entry.family == chosen.family and earlier.entry.name != chosen.name:
                return narrow_matrix(matrix, project, earlier.entry.name, nodes, anyway=False)
    return narrowed


@contextlib.contextmanager
def _offering_nearest(request: Request, project: Project, matrix: Matrix) -> Iterator[None]:
    """Add to the refusal of a project's entry why it needs that, and the nearest as a command."""
    try:
        yield
    except UnusableEntryError as error:
        others = [each for each in matrix.family(error.entry.family) if each.is_installable]
        # conda-forge's builds of the releases whose wheels are for CUDA 10.
        others += [each for each in matrix.of_framework(error.entry).entries if each.conda_build]
        others.sort(key=lambda each: numbers(each.version))
        running = running_most(others, request.nodes.targets)
        if request.file is None or not running or project.is_empty:
            raise
        nearest = nearest_to(error.entry, running)
        command = shlex.join(["envkit", "create", nearest.name, "--file", str(request.file)])
        reasons = [each.text for each in project.evidence.observations if each.subject == "release"]
        raise EnvkitError(
            error.message,
            f"{error.hint} To try {nearest.title}, for which the code may need changes: "
            f"{command} --anyway",
            "\n".join(filter(None, [error.detail, *reasons])),
        ) from error


def _compiles_for(request: Request, entry: Entry, lock: Lock | None) -> tuple[int, ...] | None:
    """Return the GPUs that extensions get code for, or None if there are no build tools."""
    architectures = lock.compiles_for if lock else None
    if request.build_tools:
        architectures = architectures_for(entry, request.nodes.targets)
    if architectures is not None and request.slim:
        raise UsageError("--slim deletes the headers that --build-tools needs.", "Leave out one.")
    return architectures


def _name_for(entry: Entry, request: Request, asked_family: str | None) -> str:
    """Name an environment as it was asked for, also where envkit took another build."""
    if request.name is not None:
        return checked_name(request.name)
    if asked_family is None or not (entry.conda_build or entry.is_derived):
        return entry.name
    is_exact = entry.is_derived and entry.version in (request.entry or "")
    release = entry.version if is_exact else series(entry.version)
    return asked_family.replace("-", f"-{release}-", 1)


def existing_env(plan: Plan) -> EnvRecord | None:
    """Find the environment that already has a plan's name, on its prefix or another.

    A record of one that is not on this cluster's storage does not count, and is left as it is.
    """
    try:
        if plan.prefix.is_explicit and (record := catalog.at_path(plan.path)):
            return record
        record = catalog.by_name(plan.name)
        return record if record and catalog.is_here(record) else None
    except UsageError:
        # An unreadable record must not stand in the way of its replacement.
        if plan.request.force:
            return None
        raise


def _request_for_lock(matrix: Matrix, request: Request, lock: Lock) -> tuple[Matrix, Request]:
    """Complete a request so that it makes a lock's environment again. The kind may differ."""
    origin, file = lock.origin, request.file
    if lock.platform != matrix.platform:
        raise UsageError(
            f"{file or 'The lock'} is for {lock.platform}, and not for {matrix.platform}.",
            f"Add --platform {lock.platform}, or export it with --format requirements.",
        )
    asks_for_more = request.packages or request.sources.conda or request.build_tools
    if asks_for_more and file and is_bundle(file):
        raise UsageError("A bundle has only its own packages.", "Create it, then use `envkit add`.")
    if origin and not origin.has_module_framework:
        # A lab's own entry, or a derived one, travels in the lock.
        entry = origin.decoded_entry
        is_known = any((e.name, e.version) == (entry.name, entry.version) for e in matrix.entries)
        if entry.is_derived or not is_known:
            matrix = matrix.with_entry(entry)
    is_other_entry = request.entry and all(
        entry.name != lock.entry for entry in matrix.candidates(request.entry)
    )
    if is_other_entry or (request.python and parse_python(request.python) != lock.python):
        raise UsageError(
            f"{file} locks {lock.entry} on Python {lock.python}.",
            "Leave out the entry and --python.",
        )
    request = replace(request, entry=lock.entry, python=lock.python)
    if origin is None:
        return matrix, request
    if origin.has_module_framework:
        request = replace(request, entry=None)
    return matrix, replace(
        request,
        kind=request.kind or origin.kind,
        modules=request.modules or origin.modules or ["none"],
        cuda=request.cuda or ("modules" if origin.has_module_cuda else "bundled"),
    )


def _parse_kind(text: str) -> KindName:
    wanted = text.strip().lower().replace("virtualenv", "venv")
    for kind in KINDS:
        if kind == wanted:
            return kind
    raise UsageError(
        f"There is no kind {text!r}.", f"{did_you_mean(wanted, KINDS)}Use conda, venv or target."
    )
