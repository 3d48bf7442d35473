"""Find the likeliest causes in a job's logs."""

import gzip
import sys
import zlib
from collections.abc import Sequence

from envkit.compat.matrix import Matrix
from envkit.diagnosis.explain import Explanation, explain, new_scanner
from envkit.diagnosis.scan import Scanner
from envkit.errors import UsageError

STANDARD_INPUT = "-"


def explain_logs(logs: Sequence[str], matrix: Matrix) -> Explanation:
    """Read the files of one job together, or with none standard input, and explain them."""
    scanner = new_scanner()
    for log in dict.fromkeys(logs or [STANDARD_INPUT]):
        if log == STANDARD_INPUT:
            scanner.read(sys.stdin.buffer, "input")
        else:
            _scan_file(scanner, log)
    return explain(scanner, matrix)


def _scan_file(scanner: Scanner, path: str) -> None:
    open_log = gzip.open if path.endswith(".gz") else open
    try:
        with open_log(path, "rb") as stream:
            scanner.read(stream, path)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {reason}.", "Check the path.") from error
