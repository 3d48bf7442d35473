"""Fill a build directory from a lock."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from envkit.activation.scripts import write_scripts
from envkit.binaries.readers import read_build
from envkit.builder.bytecode import compile_bytecode, date_files, sources_in
from envkit.builder.conda_extras import (
    conda_site_packages,
    expose_python_packages,
    preload_cxx_library,
)
from envkit.builder.constraints import constraints_text
from envkit.builder.cross import install_stand_in, replace_stand_in
from envkit.builder.extensions import keeping_wheels, with_framework
from envkit.builder.extras import build_variables, set_up_extras
from envkit.builder.installers import Installer
from envkit.builder.slim import slim_build
from envkit.builder.spec import BuildSpec
from envkit.compat.entry import Entry
from envkit.compat.packages import conda_names_of
from envkit.compat.selection import nodes_text
from envkit.compat.verdict import Level, judge_nodes
from envkit.envs.conda_meta import read_file_hashes
from envkit.envs.cuda_home import cuda_home, gather_cuda
from envkit.envs.file_index import INDEX
from envkit.envs.image import IMAGE, MOUNT, TOOLS
from envkit.envs.kinds import kind_of, site_packages_of
from envkit.envs.manifest import MANIFEST
from envkit.envs.permissions import compat_key
from envkit.envs.prefix import CONSTRAINTS, SHARED
from envkit.envs.record import EnvRecord, oldest_version_of
from envkit.envs.wheel_records import installed_records, rows_of
from envkit.errors import EnvkitError
from envkit.locks.build_failures import NeedsFrameworkError
from envkit.locks.lock import CondaPackage, Lock, PypiPackage
from envkit.releases.facts import with_facts
from envkit.system.files import write_new
from envkit.system.process import run_in_parallel

MAX_SAMPLED = 50


def install_python(
    record: EnvRecord, conda: Sequence[CondaPackage], build: Path, installer: Installer
) -> None:
    """Give a build its Python. This comes before resolving, which may need to run it."""
    kind = kind_of(record)
    prefix = kind.conda_prefix(build)
    if packages := _first_packages(record, conda):
        extras = sum(each.role == "extra" for each in packages)
        label = f"{len(packages)} conda packages" if extras else f"Python {record.python}"
        installer.conda(label, packages, prefix)
    interpreter = Path(record.interpreter or prefix / f"bin/python{record.python}")
    if record.is_for_other_machine:
        interpreter = install_stand_in(record, installer)
    kind.set_up_python(build, interpreter, installer.workspace)


def _first_packages(record: EnvRecord, conda: Sequence[CondaPackage]) -> list[CondaPackage]:
    """List the conda packages that are installed before resolving: all that is needed but CUDA."""
    roles = ["extra"] if record.interpreter else ["extra", "python"]
    return [each for each in conda if each.role in roles]


def assemble(
    spec: BuildSpec, lock: Lock, build: Path, installer: Installer
) -> tuple[EnvRecord, list[str]]:
    """Install wheels and CUDA, build extensions, and write the scripts unless it is to be packed.

    Return the record with what was learned meanwhile, and the files that --slim left out.
    """
    record = spec.record
    kind = kind_of(record)
    conda = kind.conda_prefix(build)
    site_packages = kind.site_packages(build, record.python)
    cuda = [package for package in lock.conda if package.role == "cuda"]
    sources: set[str] = set()
    extensions: list[PypiPackage] = []

    def install_wheels() -> None:
        extensions.extend(_install_first_phase(record, lock, build, installer))
        # A slim build gets only the bytecode that importing the framework writes.
        # In an image, nothing can be written later.
        if record.packed or not record.slim:
            sources.update(sources_in([site_packages, conda / f"lib/python{record.python}"]))
            compile_bytecode(build, sources, installer, is_read_only=record.packed or record.shared)

    tasks: list[Callable[[], None]] = [install_wheels]
    if cuda and record.entry.stack:
        label, first = f"CUDA {record.entry.stack.cuda}", _first_packages(record, lock.conda)
        tasks.append(partial(installer.conda, label, cuda, conda, first))
    run_in_parallel(tasks)
    if record.entry.is_gpu and not record.base:
        metadata = [conda / package.record for package in cuda]
        gather_cuda(record.entry, build, site_packages, metadata, spec.module_cuda)
    if record.entry.is_derived and not record.is_overlay:
        record = structs.replace(record, entry=_as_installed(spec, build, installer))
    expose_python_packages(record, build)
    preload_cxx_library(record, lock.conda, build)
    record = structs.replace(record, extras=set_up_extras(record, lock, build, installer.workspace))
    record = structs.replace(record, version=max(record.version, oldest_version_of(record)))
    if record.shared:
        record = structs.replace(record, compat_key=compat_key(record))
    if extensions:
        _install_second_phase(replace(spec, record=record), lock, extensions, build, installer)
    if not record.base:
        write_new(build / CONSTRAINTS, constraints_text(record.entry, lock, site_packages))
    omitted = slim_build(build, lock) if record.slim else []
    replace_stand_in(record, build, installer)
    if not record.packed:
        write_scripts(record, build)
    date_files(build, sources)
    return record, omitted


def _install_first_phase(
    record: EnvRecord, lock: Lock, build: Path, installer: Installer
) -> list[PypiPackage]:
    """Install what needs no framework in order to build, and return the rest."""
    place = (uv_options(record, build), site_packages_of(record, build))
    if lock.compiles_for is None:
        with contextlib.suppress(NeedsFrameworkError):
            installer.wheels(lock, lock.pypi, *place)
            return []
    installer.wheels(lock, [package for package in lock.pypi if not package.is_source], *place)
    return [package for package in lock.pypi if package.is_source]


def _install_second_phase(
    spec: BuildSpec,
    lock: Lock,
    extensions: Sequence[PypiPackage],
    build: Path,
    installer: Installer,
) -> None:
    """Build source packages against the installed framework, unless their wheels were kept."""
    record, site_packages = spec.record, site_packages_of(spec.record, build)
    names = ", ".join(package.name for package in extensions)
    installer.progress.say(f"Building {names} against {record.entry.title}, unless that is kept")
    if record.entry.is_gpu and not record.has_build_tools:
        installer.progress.warn(
            f"Without --build-tools, {names} may be built for the CPU alone, as on any node "
            "without a GPU."
        )
    workspace = with_framework(
        keeping_wheels(installer.workspace, record.entry, lock),
        record.entry,
        [site_packages, conda_site_packages(record, build), *spec.provided_directories],
        build_variables(record.extras, build, site_packages),
    )
    second = replace(installer, workspace=workspace)
    second.wheels(lock, extensions, uv_options(record, build), site_packages)


def _as_installed(spec: BuildSpec, build: Path, installer: Installer) -> Entry:
    """Read a derived entry's facts from its binaries, and raise if it then fails on the nodes."""
    entry = spec.record.entry
    site_packages = site_packages_of(spec.record, build)
    wheel = read_build(entry.framework.short, site_packages, entry.package, entry.version)
    if wheel is None:
        installer.progress.warn(
            f"The binaries of {entry.title} cannot be read, so its GPUs are only presumed."
        )
        return entry
    if entry.is_gpu and not wheel.native:
        raise EnvkitError(
            f"That build of {entry.title} has no GPU code, so it would train on the CPU.",
            "Take it from another index, or name another release.",
        )
    entry = with_facts(entry, wheel, cuda_home(build) / "lib64")
    verdict = judge_nodes(entry, spec.nodes) if spec.nodes else None
    if verdict and verdict.level == Level.FAILS:
        raise EnvkitError(
            f"By its binaries, {entry.title} does not work with {nodes_text(spec.nodes)}.",
            "`envkit matrix --gpu MODEL` lists what does. To build it all the same, add --anyway.",
            "\n".join(verdict.deciding),
        )
    return entry


def uv_options(record: EnvRecord, build: Path) -> list[str]:
    """Return the options that make uv install into a build."""
    return ["--python", str(build / "bin/python"), *kind_of(record).install_options(build)]


def choose_sentinel_files(record: EnvRecord, build: Path) -> tuple[str, ...]:
    """Choose a few files whose absence shows damage without reading the whole build."""
    site_packages = site_packages_of(record, build)
    files = [build / "activate", build / "bin/python", build / MANIFEST, build / INDEX]
    if record.packed:
        files += [build / IMAGE, build / MOUNT / "bin/python", *(build / TOOLS).glob("*/*")]
        return tuple(sorted(os.path.relpath(file, build) for file in files))
    installed = installed_records(site_packages)
    if record.is_overlay:
        files += [build / "sitecustomize.py", *list(installed.values())[:3]]
        if record.base:
            files.append(build / SHARED / record.compat_marker)
    elif record.entry.conda_build:
        [listing] = build.glob(f"conda-meta/{conda_names_of(record.entry)[-1]}-[0-9]*.json")
        own = sorted(read_file_hashes(listing))
        if record.slim:
            own = [file for file in own if os.path.exists(build / file)]
        files += [listing, *(build / file for file in own[:: 1 + len(own) // MAX_SAMPLED])]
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
