"""Find the URLs of a lock's files on the user's own index."""

from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiPackage
from envkit.locks.pylock import files_of, look_up_pins
from envkit.registries.workspace import Workspace


def pypi_urls(
    entry: Entry, python: str, packages: Sequence[PypiPackage], workspace: Workspace
) -> dict[str, str]:
    """Return each file's URL, by file name. Raise if the index lacks a package."""
    found = look_up_pins([each.pin for each in packages], entry, python, workspace)
    urls = {
        file.filename: file.url or (workspace.temporary / str(file.path)).resolve().as_uri()
        for package in found
        for file in files_of(package)
    }
    for package in packages:
        if not any(file.name in urls for file in package.files):
            raise EnvkitError(
                f"The package index no longer has {package.files[0].name}.",
                "Use the mirror that the environment was made from.",
            )
    return urls
