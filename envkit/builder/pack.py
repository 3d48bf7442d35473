"""Turn a tree on temporary storage into a packed build: one image, and the scripts beside it."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from envkit.activation.entrance import (
    PROGRAM_DIRECTORIES,
    START_UP_FILE,
    start_up_text,
    write_entrance,
)
from envkit.activation.scripts import write_scripts, write_start_up_files
from envkit.builder.image_tools import copy_tools
from envkit.builder.rewrite_path import rewrite_path
from envkit.compat.platforms import X86, host_platform
from envkit.envs import image
from envkit.envs.conda_meta import read_conda_record
from envkit.envs.kinds import kind_of, site_packages_of
from envkit.envs.prefix import CONSTRAINTS
from envkit.envs.record import EnvRecord, installed_conda_packages
from envkit.envs.wheel_records import files_listed_in, installed_records, renew_hashes
from envkit.locks.lock import Lock
from envkit.progress import Progress, size_text
from envkit.registries.workspace import Workspace, failure
from envkit.sites.storage import room_at
from envkit.system import process
from envkit.system.files import remove_tree, walk, write_new

# At level 1, zstd packs as fast as lz4 does and saves a fifth more.
_OPTIONS = (
    *("-comp", "zstd", "-Xcompression-level", "1", "-mem", "256M", "-no-duplicates"),
    *("-all-root", "-no-xattrs"),
    *("-noappend", "-no-recovery", "-exit-on-error", "-quiet", "-no-progress"),
)
# For a kernel's mount, which heeds them; who may read the image decides who may read the files.
# Only envkit's own mksquashfs is known to be new enough.
_MODES = ("-force-file-mode", "u+w,a+rX,go-w", "-force-dir-mode", "755")
_BLOCK_BYTES = 4096


def pack(
    record: EnvRecord,
    lock: Lock,
    tree: Path,
    build: Path,
    tools: Path,
    workspace: Workspace,
    progress: Progress,
) -> None:
    """Make a build of a finished tree, and delete the tree. `tools` is the prefix of mksquashfs."""
    programs = _programs(record, lock, tree)
    _prepare(record, lock, tree, build)
    sizes = [entry.stat(follow_symlinks=False).st_size for entry in walk(tree)]
    size = sum(each + _BLOCK_BYTES for each in sizes)
    files = sum(not entry.is_dir(follow_symlinks=False) for entry in walk(tree))
    progress.say(f"Packing {files:,} files and {size_text(sum(sizes))} into one image")
    command = [f"{tools}/bin/mksquashfs", str(tree), str(build / image.IMAGE), *_OPTIONS]
    if host_platform() == X86:
        command += _MODES
    # It would take this variable for the date of every file.
    variables = {k: v for k, v in workspace.variables().items() if k != "SOURCE_DATE_EPOCH"}
    outcome = process.run([*command, "-processors", str(process.worker_count())], env=variables)
    if outcome.status:
        raise failure("Cannot write the image.", outcome, "Run the same command again.")
    shutil.copyfile(tree / CONSTRAINTS, build / CONSTRAINTS)
    # Elsewhere a job takes its node's own programs. Apptainer still needs the directory.
    (build / image.TOOLS).mkdir(exist_ok=True)
    if record.entry.platform == X86 == host_platform():
        copy_tools(tools, build)
    write_scripts(record, build)
    write_entrance(record, build, programs, size=size, files=files)
    # The check must not pass by way of a path that still leads there.
    remove_tree(tree)
    if not room_at(workspace.temporary).holds(size, len(sizes)):
        # If this node cannot mount the image, the check unpacks it.
        remove_tree(workspace.cache)


def _prepare(record: EnvRecord, lock: Lock, tree: Path, build: Path) -> None:
    """Make a tree work at the build's mount point, and list the files that name that."""
    site_packages = site_packages_of(record, tree)
    installed = installed_records(site_packages)
    built_here = {
        os.path.normpath(site_packages / file)
        for package in lock.pypi
        if package.is_source and package.name in installed
        for file in files_listed_in(installed[package.name])
    }
    rewritten = rewrite_path(tree, build / image.MOUNT, built_here)
    for source in (each for each in rewritten.texts if each.suffix == ".py"):
        for bytecode in source.parent.glob(f"__pycache__/{source.stem}.*.pyc"):
            bytecode.unlink()
    binaries = [each for each in rewritten.binaries if each.exists()]
    renew_hashes(site_packages, [*rewritten.texts, *binaries])
    write_start_up_files(record, build, site_packages)
    write_new(site_packages / START_UP_FILE, start_up_text(record, build))
    _write_list(tree, image.TEXTS_WITH_PATH, rewritten.texts)
    _write_list(tree, image.BINARIES_WITH_PATH, binaries)


def _write_list(tree: Path, name: str, files: Iterable[Path]) -> None:
    write_new(tree / name, "".join(f"./{file.relative_to(tree)}\0" for file in files))


def _programs(record: EnvRecord, lock: Lock, tree: Path) -> list[str]:
    """Name the programs to offer outside the image.

    Those that only came with Python, like xz and clear, are left to the node.
    """
    prefix, incidental = kind_of(record).conda_prefix(tree), set()
    for package in installed_conda_packages(record, lock):
        if package.role == "python" and package.name != "python":
            listed = read_conda_record(prefix / package.record).files
            incidental |= {prefix / each for each in listed}
    names = set()
    for directory in PROGRAM_DIRECTORIES:
        with contextlib.suppress(FileNotFoundError):
            files = set((tree / directory).iterdir()) - incidental
            names |= {each.name for each in files if each.is_file() and os.access(each, os.X_OK)}
    return sorted(names)
