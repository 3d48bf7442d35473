"""Export an environment to a file, or as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.envs.record import EnvRecord
from envkit.errors import UsageError
from envkit.exports.bundle import require_no_editable
from envkit.exports.context import prepare_export
from envkit.exports.formats import BUNDLE, TEXT_FORMATS, write_export
from envkit.exports.lock import local_packages_warning
from envkit.progress import Progress
from envkit.system.outputs import OutputKind, is_stream, require_replaceable, writing_output

# An export is often the start of a file that the user goes on editing, so none is replaced unasked.
EXPORT = OutputKind("Choose another --output, or replace it with --force.")


@dataclass(frozen=True)
class Export:
    """Hold the outcome of an export: the file's path, or else the exported text."""

    path: Path | None = None
    text: str | None = None


def export_environment(
    record: EnvRecord,
    format_name: str,
    path: Path | None,
    progress: Progress,
    *,
    without: Sequence[str] = (),
    force: bool,
    dry_run: bool,
) -> Export:
    """Write the environment to `path`, or return it as text if there is no path.

    A bundle is always a file, by default `NAME.envkit.tar` in the working directory.
    """
    if without and format_name == "modulefile":
        raise UsageError("A modulefile lists no packages.", "Leave out --without.")
    if path is None and format_name == BUNDLE:
        path = Path(f"{record.name}.envkit.tar")
    if path:
        require_replaceable(path, EXPORT, force=force)
    file = None if path is None or is_stream(path) else path
    context = prepare_export(record, file, without, progress)
    if format_name == BUNDLE:
        require_no_editable(context)
    elif warning := local_packages_warning(context, is_lock=format_name == "lock"):
        progress.warn(warning)
    if path is None:
        return Export(text=TEXT_FORMATS[format_name](context))
    if not dry_run:
        with writing_output(path, EXPORT, force=force) as out:
            write_export(format_name, context, out)
    return Export(path=path)
