"""Where an environment's framework, CUDA and Python come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import ecosystem_of
from envkit.compat.selection import Choice, choose, newest_for_nodes, require_known_gpus
from envkit.compat.verdict import Level, judge, judge_nodes
from envkit.envs.kinds import KINDS
from envkit.envs.record import KindName
from envkit.errors import EnvkitError, UsageError
from envkit.locks.lock import require_installable
from envkit.locks.requests import checked_python, parse_python
from envkit.planning.modules import ModulePlan, from_named, with_cuda, with_loaded_python
from envkit.sites.profile import Site
from envkit.sites.targets import Nodes


@dataclass(frozen=True)
class Source:
    entry: Entry
    choice: Choice
    kind: KindName
    python: str
    modules: ModulePlan | None


def choose_source(
    matrix: Matrix,
    typed: str | None,
    site: Site,
    nodes: Nodes,
    *,
    kind: KindName | None,
    python: str | None,
    modules: Sequence[str],
    cuda: str | None,
    anyway: bool,
    usual_python: Callable[[Entry], str | None],
) -> Source:
    for node in nodes.targets:
        require_known_gpus(node)
    names = [name for each in modules for name in each.split() or [each]] or site.modules.load
    names = [name for name in names if name != "none"]
    may_have_framework = (kind or site.kind) == "target" or (typed is None and kind is None)
    plan: ModulePlan | None
    kin = matrix.of_framework(matrix.candidates(typed)[0]) if typed else matrix
    plan = from_named(names, kin, may_have_framework=may_have_framework) if names else None
    python = _agreed_python(plan, python, kind)
    wants_modules = _parse_cuda(site.modules.cuda if cuda is None else cuda) == "modules"
    if plan and plan.framework:
        entry, kind = _agreed_framework(plan.framework, matrix, typed, cuda), "target"
        plan = _cuda_for([entry], plan, nodes)[1] if entry.is_gpu else plan
    elif typed is None:
        raise UsageError(
            "It needs an entry, a --file that asks for a framework, or --kind target with a "
            "--module that has it.",
            "Like: envkit create tf-2.4-gpu",
        )
    else:
        matrix = _with_python(matrix, typed, python)
        entry = newest_for_nodes(matrix, typed, nodes.targets)
        if wants_modules and entry.is_gpu and _takes_modules(entry, is_asked=cuda is not None):
            plan = plan or from_named((), matrix, may_have_framework=False)
            entry, plan = _cuda_for(matrix.candidates(typed), plan, nodes)
    build = plan.adapted(entry) if plan else entry
    is_own = plan and plan.framework
    choice = choose(matrix, None if is_own else typed, build, nodes.for_build(build), anyway=anyway)
    if not (plan and plan.cuda):
        require_installable(entry)
    python = checked_python(build, usual_python(build) if python is None else python)
    kind = kind or _usual_kind(build, site, has_python=bool(plan and plan.python))
    if KINDS[kind].can_use_machine_python and not (plan and plan.python):
        plan = with_loaded_python(plan, python)
    return Source(entry, choice, kind, python, plan)


def _takes_modules(entry: Entry, *, is_asked: bool) -> bool:
    if is_asked and not ecosystem_of(entry).takes_module_cuda:
        title = entry.framework.title
        raise UsageError(f"{title} gets its CUDA as wheels of its own.", "Leave out --cuda.")
    return ecosystem_of(entry).takes_module_cuda


def _parse_cuda(typed: str) -> str:
    choice = {"bundled": "bundled", "module": "modules", "modules": "modules"}
    if typed.strip().lower() not in choice:
        raise UsageError(
            f"--cuda is bundled or modules, not {typed!r}.",
            "The entry decides the version: `envkit matrix --cuda 11.2` lists those for one.",
        )
    return choice[typed.strip().lower()]


def _agreed_python(plan: ModulePlan | None, typed: str | None, kind: KindName | None) -> str | None:
    if not plan or not plan.python:
        return typed
    has = f"{' '.join(plan.asked)} has Python {plan.python.version}"
    if kind == "conda":
        raise UsageError(f"{has}, and a conda environment has its own.", "Use --kind venv.")
    if typed is not None and parse_python(typed) != plan.python.version:
        raise UsageError(f"{has}, not {typed}.", "Leave out --python, or choose another module.")
    return plan.python.version


def _agreed_framework(own: Entry, matrix: Matrix, typed: str | None, cuda: str | None) -> Entry:
    if typed is not None and own.name not in [each.name for each in matrix.candidates(typed)]:
        raise UsageError(
            f"The module has {own.name}, not {typed}, and envkit does not shadow its packages.",
            "Leave out the entry to use the module's, or use --kind venv to have your own.",
        )
    if cuda is not None and own.is_gpu and _parse_cuda(cuda) == "bundled":
        raise UsageError(
            f"A module's {own.framework.title} uses the site's CUDA.", "Leave out --cuda."
        )
    return own


def _cuda_for(
    candidates: Sequence[Entry], plan: ModulePlan, nodes: Nodes
) -> tuple[Entry, ModulePlan]:
    """The newest entry that there are modules for, of those that run on the most nodes."""

    def reach(build: Entry) -> int:
        return sum(judge(build, node).level != Level.FAILS for node in nodes.targets)

    def runs(build: Entry) -> bool:
        return judge_nodes(build, nodes.targets).level != Level.FAILS

    ranked = sorted(candidates, key=reach)[::-1]
    failures = []
    for entry in [each for each in ranked if reach(each)] or ranked[:1]:
        try:
            return entry, with_cuda(plan, entry, runs)
        except EnvkitError as error:
            failures.append(error)
    raise failures[0]


def _with_python(matrix: Matrix, entry: str, python: str | None) -> Matrix:
    """`tf-gpu --python 3.8` is the newest of those that have that Python, if any has."""
    wanted = python and parse_python(python)
    if not any(wanted in build.pythons for build in matrix.candidates(entry)):
        return matrix
    return Matrix(tuple(build for build in matrix.entries if wanted in build.pythons))


def _usual_kind(entry: Entry, site: Site, *, has_python: bool) -> KindName:
    kind = site.kind or ("conda" if entry.stack and entry.stack.conda else "venv")
    return "venv" if kind == "conda" and has_python else kind
