"""Pass the user's files from a build to its successor, or else set them aside.

There are two sorts. *Code* is whatever lies in the directories that programs look into: packages
from pip, modules, hooks. A job on the old build may need it, so the new one gets hard links, before
it is checked. *Data* is all else at the top of the build: notes, checkouts, results. There must
be only one of each, which open files and working directories follow, so it is moved at the switch.
"""

import datetime
import errno
import os
import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from envkit.envs.build import Build
from envkit.envs.cuda_home import outdated_files
from envkit.envs.inventory import forwarding_target, is_forwarding_link, take_inventory
from envkit.envs.pip_changes import dependencies_of, find_pip_changes, violates_constraints
from envkit.envs.pip_installed import PipInstalled
from envkit.envs.prefix import DASK_SETTINGS, Prefix
from envkit.envs.record import EnvRecord
from envkit.envs.relocation import Relocation, names_a_source
from envkit.envs.wheel_records import renew_hashes, uninstall
from envkit.system.files import point_link
from envkit.system.trees import clone, make_parents, move

_IMPORTABLE = re.compile(r".*\.(py|pyc|so|pth|egg|egg-link|egg-info|dist-info|libs)")


@dataclass(frozen=True)
class Predecessor:
    """Names the build whose user's files a new one takes over, and says which."""

    path: Path
    record: EnvRecord | None
    """None if its record cannot be read."""
    build: Build | None
    keeps_packages: bool = True
    """Whether what pip installed and removed is to hold in the new build."""
    keeps_code: bool = True
    decided: Set[str] = frozenset()
    """The packages that the new lock has, or lacks, because the user said so."""
    stays: bool = False
    """Whether it remains an environment of its own. Its files are then copied."""
    thorough: bool = False

    @classmethod
    def of(cls, build: Build) -> "Predecessor":
        """Return a build as a predecessor that passes on all that is the user's."""
        return cls(build.path, build.record, build)

    @property
    def layout(self) -> Prefix:
        return Prefix(self.path.parents[2])


@dataclass
class Handover:
    """Says what becomes of each of the user's paths, relative to the old build."""

    carried: list[str] = field(default_factory=list)
    """The files that the new build has, or that are no longer wanted."""
    arrived: list[Path] = field(default_factory=list)
    """Where the code is in the new build."""
    data: list[str] = field(default_factory=list)
    aside: list[str] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    """The names that were at the top of the old build."""
    to_reinstall: list[PipInstalled] = field(default_factory=list)
    """pip's packages that have lost files."""
    not_kept: list[PipInstalled] = field(default_factory=list)
    """pip's packages that are set aside."""
    lost: list[PipInstalled] = field(default_factory=list)
    """pip's packages of which too little is left to tell where they came from."""
    restored: list[str] = field(default_factory=list)
    """The packages that pip had removed, and that the new build needs."""


def carry_code(old: Predecessor, new: Build) -> Handover:
    """Put the user's code into a new build, and decide about all else that is theirs."""
    if not old.path.is_dir():
        return Handover()
    if new.record.packed and not (old.build and old.build.record.packed):
        # An image holds only what its lock can bring back.
        old = replace(old, keeps_code=False)
    handover = Handover(seen=set(os.listdir(old.path)))
    inventory = take_inventory(old.path, old.build, thorough=old.thorough, successor=new.path)
    handover.carried += inventory.duplicates
    handover.aside += inventory.edited
    code = _apply_pip_changes(old, new, inventory.from_pip, handover)
    can_carry = old.keeps_code and _can_tell_packages_files(old.build, new)
    handover.data = data_among(inventory.added, old.path, old.build)
    harmful = outdated_files(old.path)
    for path in sorted(set(inventory.added) - set(handover.data)):
        if can_carry and not _is_package_metadata(path) and path not in harmful:
            code.append(path)
        else:
            handover.aside.append(path)
    if DASK_SETTINGS in inventory.own:
        code.append(DASK_SETTINGS)
    _link_code(old, new, code, handover)
    return handover


def has_code(old: Predecessor) -> bool:
    """Tell whether the user has added code to a build, or changed its packages with pip."""
    if old.build is None:
        return False
    if find_pip_changes(old.build).overridden:
        return True
    added = take_inventory(old.path, old.build, thorough=False).added
    return len(data_among(added, old.path, old.build)) < len(added)


def data_among(paths: Iterable[str], directory: Path, build: Build | None) -> list[str]:
    """List those of the user's paths in a build's directory that are data, and not code."""
    is_on_python_path = build is None or build.site_packages == build.path
    return [path for path in paths if _is_data(directory, path, is_on_python_path)]


def _is_data(build: Path, path: str, is_on_python_path: bool) -> bool:
    if "/" in path:
        return False
    is_importable = _IMPORTABLE.fullmatch(path) or os.path.exists(build / path / "__init__.py")
    return not (is_on_python_path and is_importable)


def move_data(names: Iterable[str], source: Path, target: Path, *, forward: bool) -> list[str]:
    """Move data to another build, and list the names that could not go there.

    With `forward`, a link is left in each one's place, for the jobs that use the source.
    """
    left = []
    for name in names:
        if is_forwarding_link(target / name):
            (target / name).unlink()
        if os.path.lexists(target / name) or not _try_move(source / name, target / name):
            left.append(name)
        elif forward and not os.path.lexists(source / name):
            (source / name).symlink_to(forwarding_target(target, name))
    return left


def repoint_forwarding_links(build: Path, environment: Path) -> None:
    """Let a replaced build's links to the user's data follow the environment from now on."""
    for name in os.listdir(build):
        if is_forwarding_link(build / name):
            point_link(build / name, forwarding_target(environment, name))


def relocate_links(path: Path, relocation: Relocation) -> None:
    """Rewrite the absolute links at or under a path that lead into an earlier build."""
    links = [path]
    if not path.is_symlink():
        for directory, directories, files in os.walk(path):
            links += [Path(directory, name) for name in (*directories, *files)]
    for link in filter(os.path.islink, links):
        if os.access(link.parent, os.W_OK):
            relocation.apply_to_file(link)


def new_aside_directory(layout: Prefix, name: str) -> Path:
    """Return an unused path for the files that are set aside from an environment."""
    return layout.set_aside / f"{name}-{datetime.datetime.now():%Y%m%d-%H%M%S.%f}"


def copy_paths(paths: Iterable[str], source: Path, target: Path, *, may_link: bool) -> list[str]:
    """Copy paths of a build to free paths under a directory, and list the files that went."""
    copied = []
    for path in paths:
        if os.path.lexists(source / path) and not os.path.lexists(target / path):
            copied += _copy(source, path, target / path, may_link=may_link)
    return copied


def _copy(build: Path, path: str, target: Path, *, may_link: bool) -> list[str]:
    make_parents(target, build / path)
    try:
        files = clone(build / path, target, may_link=may_link)
    except PermissionError:
        # It stays in the old build, and is set aside whole when that is deleted.
        return []
    return [str(file.relative_to(build)) for file in files]


def _try_move(source: Path, target: Path) -> bool:
    try:
        move(source, target)
    except FileNotFoundError:
        # A job's temporary file has gone meanwhile.
        return os.path.isdir(target.parent)
    except OSError as error:
        if error.errno in (errno.EXDEV, errno.EACCES, errno.EPERM, errno.EBUSY):
            return False
        raise
    return True


def _is_package_metadata(path: str) -> bool:
    return any(part.endswith(".dist-info") for part in Path(path).parts)


def _can_tell_packages_files(old: Build | None, new: Build) -> bool:
    """Tell whether a file that nothing lists cannot be an older package's.

    A package that has lost its list is still recognised if the new build has the same files.
    """
    if old is None:
        return False
    unchanged = {each.name for each in old.lock.pypi if each in new.lock.pypi}
    unchanged |= {each.file for each in old.lock.conda if each in new.lock.conda}
    lost = set(old.claims.lost_lists) - find_pip_changes(old).overridden
    return lost <= unchanged


def _apply_pip_changes(
    old: Predecessor, new: Build, files_of: dict[str, list[str]], handover: Handover
) -> list[str]:
    """Uninstall what pip had removed or replaced, and list the files of the packages to carry."""
    if old.build is None:
        return []
    changes, code = find_pip_changes(old.build), []
    locked = {each.name: each.version for each in new.lock.pypi}
    before, after = old.build.record, new.record
    is_same_python = (before.python, before.kind) == (after.python, after.kind)
    may_keep = old.keeps_packages and old.keeps_code and is_same_python
    handover.lost += [each for each in changes.lost if each.name not in locked]
    for package in (*changes.installed, *changes.harmful):
        files = files_of.get(package.name, [])
        is_locked_now = locked.get(package.name) == package.version and not package.direct_url_json
        if package.name in old.decided or is_locked_now:
            _supersede(package, files, old.path, handover)
        elif not may_keep or violates_constraints(package, new):
            handover.aside += files
            if not (new.site_packages / package.metadata.name).exists():
                handover.not_kept.append(package)
        elif package.missing_files:
            _supersede(package, files, old.path, handover)
            handover.to_reinstall.append(package)
            uninstall(new.site_packages, package.name)
        else:
            uninstall(new.site_packages, package.name)
            code += [os.path.relpath(file, old.path) for file in package.files]
    if may_keep:
        changed = [each.name for each in new.lock.pypi if each not in old.build.lock.pypi]
        needed = dependencies_of(new, changed) if changes.removed else set()
        removed = set(changes.removed) - old.decided
        handover.restored += sorted(removed & needed)
        for name in removed - needed:
            uninstall(new.site_packages, name)
    return code


def _supersede(package: PipInstalled, files: list[str], build: Path, handover: Handover) -> None:
    """Let a package of pip's go, but for the files that were edited since it was installed."""
    edited = {os.path.relpath(file, build) for file in package.edited_files}
    handover.aside += [file for file in files if file in edited]
    handover.carried += [file for file in files if file not in edited]


def _link_code(old: Predecessor, new: Build, paths: list[str], handover: Handover) -> None:
    """Link code into the new build where that has room for it, and make it refer to that."""
    for path in paths:
        target = _place_in(new, old, path)
        if not os.path.lexists(old.path / path):
            continue
        if not _is_free(target, new.path):
            if path not in handover.carried and path != DASK_SETTINGS:
                handover.aside.append(path)
            continue
        handover.carried += _copy(old.path, path, target, may_link=not old.stays)
        handover.arrived.append(target)
    if old.record is None:
        return
    to_build, to_link = Relocation(old.record, new.path), Relocation(old.record, new.record.path)
    changed = []
    for target in handover.arrived:
        if target.is_dir() or target.is_symlink():
            relocate_links(target, to_link)
        elif target.parent == new.path / "bin" or names_a_source(target):
            relocation = to_link if names_a_source(target) else to_build
            if relocation.apply_to_file(target):
                changed.append(target)
    renew_hashes(new.site_packages, changed)


def _place_in(new: Build, old: Predecessor, path: str) -> Path:
    """Return where code goes. Another kind or Python has its site-packages elsewhere."""
    source = old.path / path
    is_standard = Path(path).parts[0] in ("bin", "etc", ".envkit")
    if old.build and source.is_relative_to(old.build.site_packages) and not is_standard:
        return new.site_packages / source.relative_to(old.build.site_packages)
    return new.path / path


def _is_free(target: Path, build: Path) -> bool:
    """Tell whether a path can be made without replacing a file or leaving the build."""
    parents = [each for each in target.parents if each.is_relative_to(build) and each != build]
    is_blocked = any(each.is_symlink() or each.is_file() for each in parents)
    return not is_blocked and not os.path.lexists(target)
