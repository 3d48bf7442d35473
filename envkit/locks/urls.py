"""Where the files of a lock are, on the user's own index."""

from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiPackage
from envkit.locks.pylock import describe, file_name, files_of
from envkit.registries.workspace import Workspace


def pypi_urls(
    entry: Entry, python: str, packages: Sequence[PypiPackage], workspace: Workspace
) -> dict[str, str]:
    """By file name."""
    described = describe([each.pin for each in packages], entry, python, workspace)
    addresses = {
        file_name(file): file.get("url") or (workspace.temporary / file["path"]).resolve().as_uri()
        for package in described
        for file in files_of(package)
    }
    for package in packages:
        if not any(file.name in addresses for file in package.files):
            raise EnvkitError(
                f"The package index no longer has {package.files[0].name}.",
                "Use the mirror that the environment was made from.",
            )
    return addresses
