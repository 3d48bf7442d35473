"""Fill a build folder from a lock."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from envkit.envs.cuda_home import cuda_home, gather_cuda
from envkit.envs.finishing import compile_bytecode, date_files
from envkit.envs.installers import Installer
from envkit.envs.integrity import installed_records
from envkit.envs.kinds import kind_of
from envkit.envs.record import EnvRecord
from envkit.envs.scripts import write_scripts
from envkit.locks.lock import Lock
from envkit.system.process import side_by_side


def assemble(
    record: EnvRecord,
    lock: Lock,
    build: Path,
    installer: Installer,
    module_cuda: Mapping[str, Path],
) -> None:
    kind = kind_of(record)
    conda = kind.conda_prefix(build)
    site_packages = kind.site_packages(build, record.python)
    cuda = [package for package in lock.conda if package.role == "cuda"]
    python = [] if record.interpreter else [p for p in lock.conda if p.role == "python"]
    if python:
        installer.conda(f"Python {record.python}", python, conda)
    interpreter = Path(record.interpreter or conda / f"bin/python{record.python}")
    kind.lay_out(build, interpreter, installer.workspace)

    options = ["--python", str(build / "bin/python"), *kind.install_options(build)]
    tasks = [partial(installer.wheels, lock, options, site_packages)]
    if cuda and record.entry.stack:
        tasks.append(
            partial(installer.conda, f"CUDA {record.entry.stack.cuda}", cuda, conda, python)
        )
    side_by_side(tasks)

    if record.entry.is_gpu:
        metadata = [conda / f"conda-meta/{p.name}-{p.version}-{p.build}.json" for p in cuda]
        gather_cuda(build, site_packages, metadata, module_cuda)
    write_scripts(record, build)
    installer.progress.say("Compiling bytecode")
    compile_bytecode(build, record.python, date_files(build), installer.workspace)


def vital_files(record: EnvRecord, build: Path) -> tuple[str, ...]:
    site_packages = kind_of(record).site_packages(build, record.python)
    files = [build / "activate", build / "bin/python"]
    installed = installed_records(site_packages)
    if record.has_module_framework:
        files += [build / "sitecustomize.py", *list(installed.values())[:3]]
    else:
        files.append(installed[record.entry.package])
    if not record.has_module_cuda:
        files += [cuda_home(build) / "lib64" / soname for soname in record.entry.libraries]
    return tuple(os.path.relpath(file, build) for file in files)
