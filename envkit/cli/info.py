"""envkit info"""

from envkit.cli import options, output
from envkit.cli.activate import source_command, users_shell
from envkit.cli.listing import summary_of


def info(name: options.OptionalName = None, as_json: options.Json = False) -> None:
    """Describe an environment. With --json, every locked package too."""
    from envkit.envs.entering import rebuild_command
    from envkit.envs.layout import PRIVATE
    from envkit.envs.record import LOCK, records_folder
    from envkit.locks.lock import read_lock

    record = options.chosen_environment(name)
    entry, stack = record.entry, record.entry.stack
    copies = (record.path / PRIVATE / LOCK, records_folder() / record.name / LOCK)
    lock_file = next((path for path in copies if path.exists()), None)
    lock = read_lock(lock_file) if lock_file else None
    conda = [p for p in lock.conda if p.role == "cuda" or not record.interpreter] if lock else []
    if as_json:
        details = {
            "version": entry.version,
            "python": record.python,
            "interpreter": record.interpreter,
            "cuda": stack and stack.cuda,
            "cudnn": stack and stack.cudnn,
            "created": record.created,
            "packages": record.requested,
            "modules": record.modules.loaded if record.modules else [],
            "missing": record.missing,
            "activate": record.path / "activate",
            "lock": lock_file,
            "locked": {
                "pypi": {package.name: package.version for package in (lock.pypi if lock else ())},
                "conda": {package.name: package.version for package in conda},
            },
        }
        output.print_json(summary_of(record) | details)
        return
    is_ready = record.state == "ready"
    output.print_fields(
        [
            ("Name", record.name),
            ("State", record.state),
            ("Entry", f"{entry.name} ({entry.title})"),
            ("Kind", record.kind),
            ("Path", str(record.path)),
            ("Python", f"{record.python}, from {record.interpreter or 'conda-forge'}"),
            ("CUDA", stack and f"{stack.cuda}, with cuDNN {stack.cudnn}"),
            ("Modules", record.modules and " ".join(record.modules.loaded)),
            ("With", ", ".join(record.requested)),
            ("Packages", lock and f"{len(lock.pypi)} from PyPI, {len(conda)} from conda-forge"),
            ("Lock", lock_file),
            ("Created", f"{record.created.astimezone():%Y-%m-%d %H:%M}"),
        ]
    )
    step = source_command(record, users_shell()) if is_ready else rebuild_command(record)
    print(f"\n{'To use it' if is_ready else 'To rebuild it'}:\n  {step}")
