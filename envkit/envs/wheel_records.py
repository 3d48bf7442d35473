"""Check installed wheels against their RECORD files.

uv links whatever its cache holds, and reports success even if a purge has left holes there.
"""

import base64
import csv
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name


def installed_records(site_packages: Path) -> dict[str, Path]:
    """Map each installed package's name to its RECORD file."""
    return {package_of(each.parent): each for each in site_packages.glob("*.dist-info/RECORD")}


def package_of(dist_info: Path) -> str:
    """Return the normalised name of the package that a .dist-info directory describes."""
    return canonicalize_name(dist_info.stem.rpartition("-")[0])


def rows_of(record: Path) -> list[list[str]]:
    """Read a RECORD's rows of file, hash and size.

    A damaged row is left out; the manifest's hash of the whole file shows the damage.
    """
    with record.open(encoding="utf-8", errors="replace", newline="") as lines:
        rows = csv.reader(line.replace("\0", "")[:8000] for line in lines)
        return [row for row in rows if len(row) == 3]


def digest_of_file(path: str) -> str:
    """Hash a file, in the form that RECORD and the manifest use."""
    with open(path, "rb") as file:
        return f"sha256={hashlib.file_digest(file, 'sha256').hexdigest()}"


def digest_of_bytes(content: bytes) -> str:
    """Hash bytes as `digest_of_file` hashes a file."""
    return f"sha256={hashlib.sha256(content).hexdigest()}"


def files_listed_in(record: Path) -> list[str]:
    """List the files in a RECORD, relative to site-packages."""
    return [row[0] for row in rows_of(record)]


def main_module(record: Path) -> str | None:
    """Choose the module to import, to see whether an installed package works."""
    tops = [
        re.match(r"(\w+)(/__init__\.py|\.py|(\.[\w-]+)?\.so)$", f) for f in files_listed_in(record)
    ]
    names = {top[1] for top in tops if top and not re.match("_|tests?$|docs?$|setup$", top[1])}
    own = package_of(record.parent).replace("-", "_")
    return min(names, key=lambda n: (n.lower() != own, n.lower() not in own, n), default=None)


def broken_packages(site_packages: Path, names: Iterable[str], *, thorough: bool) -> list[str]:
    """List the packages with a file missing or of the wrong size or, if `thorough`, hash."""
    records = installed_records(site_packages)
    broken = {name for name in names if name not in records}
    # Namespace packages may each claim the same file. One of them must be right.
    claims: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for name, record in records.items():
        for file, digest, size in rows_of(record):
            if digest and not file.endswith(".pyc"):
                claims[file].append((name, digest, size))
    for file, owners in claims.items():
        path = os.path.join(site_packages, file)
        if not any(matches(path, size, digest if thorough else None) for _, digest, size in owners):
            broken.update(name for name, _, _ in owners)
    return sorted(broken)


def matches(path: str, size: str, digest: str | None) -> bool:
    """Tell whether a file has a size and a hash. An empty size and no hash match any file."""
    try:
        if str(os.stat(path).st_size) != size and size:
            return False
    except FileNotFoundError:
        return False
    if digest is None:
        return True
    algorithm, _, expected = digest.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed or os.path.isdir(path):
        return False
    with open(path, "rb") as file:
        actual = hashlib.file_digest(file, algorithm)
    encoded = base64.urlsafe_b64encode(actual.digest()).decode()
    return expected.rstrip("=") in (encoded.rstrip("="), actual.hexdigest())
