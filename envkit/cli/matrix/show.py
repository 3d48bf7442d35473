"""envkit matrix show"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from envkit.cli import options, output
from envkit.cli.matrix.table import summary_of
from envkit.progress import size_text

if TYPE_CHECKING:
    from envkit.compat.entry import Entry


def show(
    entry: Annotated[str, options.entry_argument("Like tf-2.4-gpu.")],
    matrix: options.MatrixFiles = None,
    as_json: options.Json = False,
) -> None:
    """Show an entry's facts, pins and verification."""
    from envkit.locks.lock import current_lock
    from envkit.locks.verification_status import current_verification, standing

    build = options.the_matrix(matrix).candidates(entry)[-1]
    result, lock = current_verification(build), current_lock(build)
    code, stack = build.code, build.stack
    if as_json:
        details = {
            "package": build.package,
            "compiled_cuda": code and code.cuda,
            "compiled_cudnn": code and code.cudnn,
            "native": code.native if code else [],
            "ptx": code.ptx if code else [],
            "cudnn_native": stack.cudnn_native if stack else [],
            "sonames": build.libraries,
            "pins": [{"requirement": pin.requirement, "reason": pin.reason} for pin in build.pins],
            "notes": build.notes,
            "download_bytes": lock and lock.download_bytes,
            "disk_bytes": result and result.disk_bytes,
            "inodes": result and result.inodes,
            "standing": standing(build),
            "verified": result and {"date": result.date, "passed": result.passed, **result.shown},
            "rehearsal": result and result.rehearsal,
            "gpu_training": result and result.gpu_training,
        }
        output.print_json(summary_of(build) | details)
        return
    output.print_fields(
        [
            ("Entry", f"{build.name}: {build.package} {build.version}"),
            ("Python", f"{build.python} by default; supports {', '.join(build.pythons)}"),
            ("glibc", f"{build.glibc} or later"),
            *_gpu_fields(build),
            ("Download", lock and size_text(lock.download_bytes)),
            ("On disk", result and f"{size_text(result.disk_bytes)}, {result.inodes:,} inodes"),
            *(("Pin", f"{pin.requirement}: {pin.reason}") for pin in build.pins),
            *(("Note", note) for note in build.notes),
            ("Status", standing(build)),
            *(("Shown", text) for text in (result.shown.values() if result else ())),
        ]
    )


def _gpu_fields(entry: "Entry") -> list[tuple[str, object]]:
    from envkit.compat.gpus import capability_text
    from envkit.compat.nvidia import nvidia

    def listed(architectures: Iterable[int]) -> str:
        return ", ".join(map(capability_text, architectures)) or "none"

    code, stack = entry.code, entry.stack
    if not code or not stack:
        return []
    oldest, full = nvidia().drivers_for(stack.cuda) or ("", "")
    return [
        ("CUDA", f"{stack.cuda}; compiled against {code.cuda}"),
        ("cuDNN", f"{stack.cudnn}; compiled against {code.cudnn}"),
        (
            "Driver",
            full and f"{full} or later" + f"; from {oldest} with a caveat" * (oldest != full),
        ),
        ("GPU code", f"native {listed(code.native)}; PTX {listed(code.ptx)}"),
        ("cuDNN code", f"native {listed(stack.cudnn_native)}"),
        ("Libraries", " ".join(entry.libraries)),
    ]
