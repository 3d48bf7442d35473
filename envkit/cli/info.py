"""Define `envkit info`."""

import typer

from envkit.cli import options, output
from envkit.cli.schemas.environments import Info, LockedVersions
from envkit.cli.shell import source_command
from envkit.envs.catalog import reference_to
from envkit.envs.image import IMAGE
from envkit.envs.record import EnvRecord
from envkit.envs.state import missing_files, state_of
from envkit.workflows.info import Contents, read_contents

MAX_LISTED = 1000


def info(name: options.OptionalName = None, as_json: options.Json = False) -> None:
    """Describe an environment. With --json, list every locked package too."""
    record = options.choose_environment(name)
    contents = read_contents(record)
    if as_json:
        output.print_json(_document(record, contents))
        return
    output.print_fields(_fields(record, contents))
    if state_of(record) != "ready":
        typer.echo(f"\nTo restore it:\n  envkit repair {reference_to(record)}")
        return
    if contents.from_pip or contents.uninstalled:
        typer.echo("\nTo take what pip changed into the lock:")
        typer.echo(f"  envkit add {reference_to(record)} --installed")
    typer.echo(f"\nTo use it:\n  {source_command(record.path)}")


def _document(record: EnvRecord, contents: Contents) -> Info:
    stack = record.entry.stack
    return Info.from_record(
        record,
        version=record.entry.version,
        python=record.python,
        interpreter=record.interpreter,
        cuda=stack.cuda if stack else None,
        cudnn=stack.cudnn if stack else None,
        created=record.created,
        packages=record.requested,
        modules=record.modules.loaded if record.modules else (),
        missing=missing_files(record)[:MAX_LISTED],
        activate=record.path / "activate",
        lock=contents.lock_file,
        unlocked=contents.from_pip,
        uninstalled=contents.uninstalled,
        build=record.layout.build_of(record.name),
        slim=record.slim,
        packed=record.packed,
        shared=record.shared,
        base=record.base.path if record.base else None,
        locked=LockedVersions(pypi=contents.pypi, conda=contents.conda),
    )


def _fields(record: EnvRecord, contents: Contents) -> list[tuple[str, object]]:
    entry = record.entry
    fields: list[tuple[str, object]] = [
        ("Name", record.name),
        ("State", state_of(record)),
        ("Entry", f"{entry.name} ({entry.title})"),
        ("Kind", f"{record.kind}, slim" if record.slim else record.kind),
        ("Path", record.path),
    ]
    if record.packed:
        fields.append(("Packed", record.path / IMAGE))
    if record.shared:
        fields.append(("Shared", "with the group"))
    if record.base:
        fields.append(("On top of", record.base.path))
    fields.append(("Python", f"{record.python}, from {contents.interpreter or 'conda-forge'}"))
    if entry.stack:
        fields.append(("CUDA", f"{entry.stack.cuda}, with cuDNN {entry.stack.cudnn}"))
    if record.modules:
        fields.append(("Modules", " ".join(record.modules.loaded)))
    fields.append(("With", ", ".join(record.requested)))
    if contents.lock_file:
        counts = f"{len(contents.pypi)} from PyPI, {len(contents.conda)} from conda-forge"
        fields += [("Packages", counts), ("Lock", contents.lock_file)]
    from_pip = (f"{name}=={version}" for name, version in contents.from_pip.items())
    fields.append(("With pip", ", ".join(from_pip)))
    fields.append(("Removed with pip", ", ".join(contents.uninstalled)))
    fields.append(("Created", f"{record.created.astimezone():%Y-%m-%d %H:%M}"))
    return fields
