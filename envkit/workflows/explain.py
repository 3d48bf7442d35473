"""Find the likeliest causes in a job's logs."""

from collections.abc import Sequence

from envkit.compat.matrix import Matrix
from envkit.diagnosis.explain import Explanation, explain, new_scanner
from envkit.diagnosis.logs import scan_file, scan_standard_input

STANDARD_INPUT = "-"


def explain_logs(logs: Sequence[str], matrix: Matrix) -> Explanation:
    """Read the files of one job together, or with none standard input, and explain them."""
    scanner = new_scanner()
    for log in dict.fromkeys(logs or [STANDARD_INPUT]):
        if log == STANDARD_INPUT:
            scan_standard_input(scanner)
        else:
            scan_file(scanner, log)
    return explain(scanner, matrix)
