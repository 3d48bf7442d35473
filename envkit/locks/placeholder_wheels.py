"""Write empty wheels that tell the resolver which packages are there already.

A site's own builds may be on no index, and what they depend on is the site's concern.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version


def write_placeholder_wheels(provided: Mapping[str, str], directory: Path) -> list[str]:
    """Write a wheel for each name and version, and return the constraints that select them."""
    directory.mkdir(exist_ok=True)
    constraints = []
    for name, reported_version in provided.items():
        try:
            version = Version(reported_version).public
        except InvalidVersion:
            version = "0"
        stem = f"{name.replace('-', '_')}-{version}"
        wheel = directory / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        constraints.append(f"{name} @ {wheel.as_uri()}")
    return constraints
