"""Fill a build directory from a lock."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from envkit.activation.scripts import write_scripts
from envkit.builder.bytecode import compile_bytecode, date_files, sources_in
from envkit.builder.constraints import constraints_text
from envkit.builder.installers import Installer
from envkit.builder.slim import slim_build
from envkit.builder.unshare import unshare_editable_files
from envkit.envs.cuda_home import cuda_home, gather_cuda
from envkit.envs.file_index import INDEX
from envkit.envs.kinds import kind_of, site_packages_of
from envkit.envs.manifest import MANIFEST
from envkit.envs.prefix import CONSTRAINTS, SHARED
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import installed_records, rows_of
from envkit.locks.lock import CondaPackage, Lock
from envkit.system.files import write_new
from envkit.system.process import run_in_parallel

MAX_SAMPLED = 50


def install_python(
    record: EnvRecord, conda: Sequence[CondaPackage], build: Path, installer: Installer
) -> None:
    """Give a build its Python. This comes before resolving, which may need to run it."""
    kind = kind_of(record)
    prefix = kind.conda_prefix(build)
    if python := _python_packages(record, conda):
        installer.conda(f"Python {record.python}", python, prefix)
    interpreter = Path(record.interpreter or prefix / f"bin/python{record.python}")
    kind.set_up_python(build, interpreter, installer.workspace)


def _python_packages(record: EnvRecord, conda: Sequence[CondaPackage]) -> list[CondaPackage]:
    if record.interpreter:
        return []
    return [each for each in conda if each.role == "python"]


def assemble(
    record: EnvRecord,
    lock: Lock,
    build: Path,
    installer: Installer,
    module_cuda: Mapping[str, Path],
) -> list[str]:
    """Install wheels and CUDA, write the scripts, and return the files that --slim left out."""
    kind = kind_of(record)
    conda = kind.conda_prefix(build)
    site_packages = kind.site_packages(build, record.python)
    cuda = [package for package in lock.conda if package.role == "cuda"]
    python = _python_packages(record, lock.conda)
    options = uv_options(record, build)
    sources: set[str] = set()

    def install_wheels() -> None:
        installer.wheels(lock, options, site_packages)
        # A slim build gets only the bytecode that importing the framework writes.
        if not record.slim:
            sources.update(sources_in([site_packages, conda / f"lib/python{record.python}"]))
            compile_bytecode(build, sources, installer)

    tasks: list[Callable[[], None]] = [install_wheels]
    if cuda and record.entry.stack:
        tasks.append(
            partial(installer.conda, f"CUDA {record.entry.stack.cuda}", cuda, conda, python)
        )
    run_in_parallel(tasks)

    if record.entry.is_gpu and not record.base:
        metadata = [conda / f"conda-meta/{p.name}-{p.version}-{p.build}.json" for p in cuda]
        gather_cuda(record.entry, build, site_packages, metadata, module_cuda)
    if not record.base:
        write_new(build / CONSTRAINTS, constraints_text(record.entry, lock, site_packages))
    write_scripts(record, build)
    omitted = slim_build(build) if record.slim else []
    unshare_editable_files(build)
    date_files(build, sources)
    return omitted


def uv_options(record: EnvRecord, build: Path) -> list[str]:
    """Return the options that make uv install into a build."""
    return ["--python", str(build / "bin/python"), *kind_of(record).install_options(build)]


def choose_sentinel_files(record: EnvRecord, build: Path) -> tuple[str, ...]:
    """Choose a few files whose absence shows damage without reading the whole build."""
    site_packages = site_packages_of(record, build)
    files = [build / "activate", build / "bin/python", build / MANIFEST, build / INDEX]
    installed = installed_records(site_packages)
    if record.is_overlay:
        files += [build / "sitecustomize.py", *list(installed.values())[:3]]
        if record.base:
            files.append(build / SHARED / record.compat_marker)
    else:
        listing = installed[record.entry.package]
        # A purge takes the files that are never read first, and these are of all sorts.
        own = sorted(file for file, digest, _ in rows_of(listing) if digest and ".." not in file)
        if record.slim:
            own = [file for file in own if os.path.exists(site_packages / file)]
        files += [listing, *(site_packages / file for file in own[:: 1 + len(own) // MAX_SAMPLED])]
    if not record.has_module_cuda and not record.base:
        files += [cuda_home(build) / "lib64" / soname for soname in record.entry.libraries]
    return tuple(os.path.relpath(file, build) for file in files)
