"""Choose where an environment's framework, CUDA and Python come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import ecosystem_of
from envkit.compat.platforms import host_platform
from envkit.compat.pythons import checked_python, parse_python
from envkit.compat.selection import Choice, choose, newest_for_nodes, require_known_gpus
from envkit.compat.verdict import Level, judge, judge_nodes
from envkit.envs.kinds import KINDS
from envkit.envs.record import KindName
from envkit.errors import EnvkitError, UsageError
from envkit.locks.lock import require_installable
from envkit.planning.modules import ModulePlan, plan_modules, with_loaded_python, with_module_cuda
from envkit.sites.profile import Site
from envkit.sites.targets import Nodes


@dataclass(frozen=True)
class Selection:
    """Says which framework, CUDA and Python an environment gets, and from where."""

    matrix_entry: Entry
    """The entry as the matrix has it, or as a module's own build is."""
    choice: Choice
    """The entry with the CUDA that it gets here, and the verdict on that."""
    kind: KindName
    python: str
    modules: ModulePlan | None


def select(
    matrix: Matrix,
    entry_name: str | None,
    site: Site,
    nodes: Nodes,
    *,
    kind: KindName | None,
    python: str | None,
    modules: Sequence[str],
    cuda: str | None,
    anyway: bool,
    default_python: Callable[[Entry], str | None],
) -> Selection:
    """Choose the entry, the kind, the Python and the modules, and raise if they disagree."""
    for node in nodes.targets:
        require_known_gpus(node)
    plan = _load_named_modules(matrix, entry_name, site, modules, kind)
    python = _agreed_python(plan, python, kind)
    wants_modules = _parse_cuda(site.modules.cuda if cuda is None else cuda) == "modules"
    if plan and plan.framework:
        matrix_entry = _agreed_framework(plan.framework, matrix, entry_name, cuda)
        kind, entry_name = "target", None
        if matrix_entry.is_gpu:
            _, plan = _find_module_cuda([matrix_entry], plan, nodes)
    elif entry_name is None:
        raise UsageError(
            "It needs an entry, a --file that asks for a framework, or --kind target with a "
            "--module that has it.",
            "Like: envkit create tf-2.4-gpu",
        )
    else:
        matrix = _with_python(matrix, entry_name, python)
        matrix_entry = newest_for_nodes(matrix, entry_name, nodes.targets)
        is_explicit = cuda is not None
        if wants_modules and matrix_entry.is_gpu and _takes_modules(matrix_entry, is_explicit):
            plan = plan or plan_modules((), matrix, may_have_framework=False)
            matrix_entry, plan = _find_module_cuda(matrix.candidates(entry_name), plan, nodes)

    entry = plan.adapted(matrix_entry) if plan else matrix_entry
    choice = choose(matrix, entry_name, entry, nodes.targets_for(entry), anyway=anyway)
    if not (plan and plan.cuda):
        require_installable(matrix_entry)
    python = checked_python(entry, default_python(entry) if python is None else python)
    has_module_python = bool(plan and plan.python)
    if entry.conda_build and (kind not in (None, "conda") or has_module_python):
        raise UsageError(
            f"{entry.name} is conda-forge's build, which needs a conda environment's own Python.",
            "Leave out --kind, and any --module that has a Python.",
        )
    kind = kind or _default_kind(entry, site, has_module_python=has_module_python)
    is_native = entry.platform == host_platform()
    if KINDS[kind].can_use_machine_python and is_native and not has_module_python:
        plan = with_loaded_python(plan, python)
    return Selection(matrix_entry, choice, kind, python, plan)


def _load_named_modules(
    matrix: Matrix,
    entry_name: str | None,
    site: Site,
    modules: Sequence[str],
    kind: KindName | None,
) -> ModulePlan | None:
    """Load the modules of --module, or else the site's, and see what they bring."""
    names = [name for each in modules for name in each.split() or [each]] or site.modules.load
    names = [name for name in names if name != "none"]
    if entry_name:
        matrix = matrix.of_framework(matrix.candidates(entry_name)[0])
    if not names:
        return None
    may_have_framework = (kind or site.kind) == "target" or (entry_name is None and kind is None)
    return plan_modules(names, matrix, may_have_framework=may_have_framework)


def _takes_modules(entry: Entry, is_explicit: bool) -> bool:
    """Tell whether a framework can use a site's CUDA. Raise if it cannot and --cuda says to."""
    if is_explicit and not ecosystem_of(entry).takes_module_cuda:
        title = entry.framework.title
        raise UsageError(f"{title} gets its CUDA as wheels of its own.", "Leave out --cuda.")
    return ecosystem_of(entry).takes_module_cuda


def _parse_cuda(given: str) -> str:
    choice = {"bundled": "bundled", "module": "modules", "modules": "modules"}
    if given.strip().lower() not in choice:
        raise UsageError(
            f"--cuda is bundled or modules, not {given!r}.",
            "The entry decides the version: `envkit matrix --cuda 11.2` lists those for one.",
        )
    return choice[given.strip().lower()]


def _agreed_python(plan: ModulePlan | None, given: str | None, kind: KindName | None) -> str | None:
    """Return the modules' Python if they bring one, or else the one given. Raise on a conflict."""
    if not plan or not plan.python:
        return given
    has = f"{' '.join(plan.asked)} has Python {plan.python.version}"
    if kind == "conda":
        raise UsageError(f"{has}, and a conda environment has its own.", "Use --kind venv.")
    if given is not None and parse_python(given) != plan.python.version:
        raise UsageError(f"{has}, not {given}.", "Leave out --python, or choose another module.")
    return plan.python.version


def _agreed_framework(
    from_module: Entry, matrix: Matrix, given: str | None, cuda: str | None
) -> Entry:
    """Return the module's framework, unless the entry or --cuda contradicts it."""
    if given is not None and from_module.name not in [
        each.name for each in matrix.candidates(given)
    ]:
        raise UsageError(
            f"The module has {from_module.name}, not {given}, "
            "and envkit does not shadow its packages.",
            "Leave out the entry to use the module's, or use --kind venv to have your own.",
        )
    if cuda is not None and from_module.is_gpu and _parse_cuda(cuda) == "bundled":
        raise UsageError(
            f"A module's {from_module.framework.title} uses the site's CUDA.", "Leave out --cuda."
        )
    return from_module


def _find_module_cuda(
    candidates: Sequence[Entry], plan: ModulePlan, nodes: Nodes
) -> tuple[Entry, ModulePlan]:
    """Find the newest entry that there are modules for, of those that run on the most nodes."""

    def nodes_served(entry: Entry) -> int:
        return sum(judge(entry, node).level != Level.FAILS for node in nodes.targets)

    def runs(entry: Entry) -> bool:
        return judge_nodes(entry, nodes.targets).level != Level.FAILS

    ranked = sorted(candidates, key=nodes_served)[::-1]
    failures = []
    for entry in [each for each in ranked if nodes_served(each)] or ranked[:1]:
        try:
            return entry, with_module_cuda(plan, entry, runs)
        except EnvkitError as error:
            failures.append(error)
    raise failures[0]


def _with_python(matrix: Matrix, entry_name: str, python: str | None) -> Matrix:
    """Keep the entries that support a Python, so that `tf-gpu --python 3.8` picks one of them."""
    if not python:
        return matrix
    wanted = parse_python(python)
    if not any(wanted in entry.pythons for entry in matrix.candidates(entry_name)):
        return matrix
    return Matrix(tuple(entry for entry in matrix.entries if wanted in entry.pythons))


def _default_kind(entry: Entry, site: Site, *, has_module_python: bool) -> KindName:
    if entry.conda_build:
        return "conda"
    if entry.platform != host_platform():
        return "venv"
    kind = site.kind or ("conda" if entry.stack and entry.stack.conda else "venv")
    if kind == "conda" and has_module_python:
        return "venv"
    return kind
