"""Answer `matrix check` and `matrix show`, which need the site and the locks besides the tables."""

from collections.abc import Callable
from dataclasses import dataclass

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.selection import EntryCheck, check_entry, newest_for_nodes
from envkit.compat.verdict import Target
from envkit.compat.verification import Verification
from envkit.locks.lock import current_lock
from envkit.locks.verification_status import current_verification, standing
from envkit.releases.exact import with_named_release
from envkit.sites.observations import observations_path, site_wide_path
from envkit.sites.profile import Site
from envkit.sites.targets import Nodes, nodes_for, with_seen_driver


@dataclass(frozen=True)
class EntryDetails:
    """Hold an entry, with what its current lock and verification say about it."""

    entry: Entry
    download_bytes: int | None
    verification: Verification | None
    status: str


def describe_entry(matrix: Matrix, entry_name: str) -> EntryDetails:
    """Collect what is known about an entry. A family's name means its newest entry."""
    entry = with_named_release(matrix, entry_name).candidates(entry_name)[-1]
    verification = current_verification(entry)
    lock = current_lock(entry)
    download_bytes = lock.download_bytes if lock else None
    return EntryDetails(entry, download_bytes, verification, standing(entry))


def check_compatibility(
    matrix: Matrix,
    entry_name: str,
    requested: Target,
    load_site: Callable[[], Site],
    *,
    is_site_named: bool,
) -> EntryCheck:
    """Judge an entry on the requested target, else on this machine's GPUs, else on the site's.

    `load_site` is called only if the answer can depend on the site.
    """
    if not requested.has_gpu_or_driver and not requested.glibc:
        nodes = nodes_for(requested, load_site(), is_site_named=is_site_named)
    elif is_site_named or observations_path().exists() or site_wide_path():
        # The requested target is another machine, so this machine's glibc is not filled in.
        nodes = Nodes((with_seen_driver(requested, load_site()),))
    else:
        nodes = Nodes((requested,))
    matrix = with_named_release(matrix, entry_name)
    entry = newest_for_nodes(matrix, entry_name, nodes.targets)
    return check_entry(matrix, entry, nodes.targets_for(entry))
