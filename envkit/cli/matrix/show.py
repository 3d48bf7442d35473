"""Define `envkit matrix show`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from envkit.cli import options, output
from envkit.cli.schemas.matrix import show_document
from envkit.compat.entry import Entry
from envkit.compat.gpus import capability_text
from envkit.compat.matrix import load_configured_matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.platforms import platform_for
from envkit.progress import size_text

if TYPE_CHECKING:
    from envkit.workflows.matrix import EntryDetails


def show(
    entry_name: Annotated[
        str, options.entry_argument("The entry to show, like tf-2.4-gpu, or a family: tf-gpu.")
    ],
    platform: options.PlatformOption = None,
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """Show an entry's facts, pins and verification."""
    from envkit.workflows.matrix import describe_entry

    details = describe_entry(load_configured_matrix(matrix, platform_for(platform, ())), entry_name)
    if as_json:
        output.print_json(show_document(details))
    else:
        output.print_fields(list(_fields(details)))


def _fields(details: "EntryDetails") -> Iterator[tuple[str, str]]:
    entry, result = details.entry, details.verification
    yield "Entry", f"{entry.name}: {entry.package} {entry.version}"
    yield "Python", f"{entry.python} by default; supports {', '.join(entry.pythons)}"
    yield "glibc", f"{entry.glibc} or later"
    yield from _gpu_fields(entry)
    # An empty field is not printed, but its label still counts for the column's width.
    yield "Download", "" if details.download_bytes is None else size_text(details.download_bytes)
    if result:
        yield "On disk", f"{size_text(result.disk_bytes)}, {result.inodes:,} inodes"
    for pin in entry.pins:
        yield "Pin", f"{pin.requirement}: {pin.reason}"
    for note in entry.notes:
        yield "Note", note
    yield "Status", details.status
    if result:
        for outcome in result.shown.values():
            yield "Shown", outcome


def _gpu_fields(entry: Entry) -> Iterator[tuple[str, str]]:
    code, stack = entry.code, entry.stack
    if not code or not stack:
        return
    yield "CUDA", f"{stack.cuda}; compiled against {code.cuda}"
    yield "cuDNN", f"{stack.cudnn}; compiled against {code.cudnn}"
    if drivers := nvidia().drivers_for(stack.cuda):
        oldest, full = drivers
        if oldest == full:
            yield "Driver", f"{full} or later"
        else:
            yield "Driver", f"{full} or later; from {oldest} with a caveat"
    yield "GPU code", f"native {_capabilities(code.native)}; PTX {_capabilities(code.ptx)}"
    yield "cuDNN code", f"native {_capabilities(stack.cudnn_native)}"
    yield "Libraries", " ".join(entry.libraries)


def _capabilities(architectures: Iterable[int]) -> str:
    return ", ".join(map(capability_text, architectures)) or "none"
