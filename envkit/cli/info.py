"""envkit info"""

from envkit.cli import options, output
from envkit.cli.activate import source_command, users_shell
from envkit.cli.listing import summary_of


def info(name: options.OptionalName = None, as_json: options.Json = False) -> None:
    """Describe an environment. With --json, every locked package too."""
    from envkit.envs.layers import flatten_layer
    from envkit.envs.pip_installed import pip_installed_packages
    from envkit.envs.record import lock_file_of
    from envkit.locks.lock import read_lock

    record = options.chosen_environment(name)
    entry, stack = record.entry, record.entry.stack
    lock_file = lock_file_of(record)
    lock = read_lock(lock_file) if lock_file else None
    unlocked = {p.name: p.version for p in pip_installed_packages(record, lock)} if lock else {}
    whole, lock = flatten_layer(record, lock) if lock else (record, None)
    conda = [p for p in lock.conda if p.role == "cuda" or not whole.interpreter] if lock else []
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
            "unlocked": unlocked,
            "slim": record.slim,
            "shared": bool(record.shared),
            "base": record.base and record.base.path,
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
            ("Kind", record.kind + ", slim" * record.slim),
            ("Path", str(record.path)),
            ("Shared", record.shared and "with the group"),
            ("On top of", record.base and record.base.path),
            ("Python", f"{record.python}, from {whole.interpreter or 'conda-forge'}"),
            ("CUDA", stack and f"{stack.cuda}, with cuDNN {stack.cudnn}"),
            ("Modules", record.modules and " ".join(record.modules.loaded)),
            ("With", ", ".join(record.requested)),
            ("Packages", lock and f"{len(lock.pypi)} from PyPI, {len(conda)} from conda-forge"),
            ("Lock", lock_file),
            ("With pip", ", ".join(f"{name}=={version}" for name, version in unlocked.items())),
            ("Created", f"{record.created.astimezone():%Y-%m-%d %H:%M}"),
        ]
    )
    if unlocked and is_ready:
        print(
            f"\nTo take what pip installed into the lock:\n  envkit add {record.name} --installed"
        )
    step = source_command(record, users_shell()) if is_ready else f"envkit repair {record.name}"
    print(f"\n{'To use it' if is_ready else 'To restore it'}:\n  {step}")
