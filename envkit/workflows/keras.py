"""Move ~/.keras onto the prefix that the user works on."""

from envkit.envs import catalog
from envkit.envs.prefix import Prefix
from envkit.keras import directory
from envkit.keras.directory import KerasChange
from envkit.progress import Progress
from envkit.sites.storage import choose_prefix, home_warning


def link_keras(prefix: str | None, progress: Progress, *, dry_run: bool) -> KerasChange:
    """Link ~/.keras to a prefix: by default the active or newest environment's, or the site's."""
    if prefix is not None:
        layout = Prefix(choose_prefix(prefix).path)
        return directory.link(layout.keras, is_explicit=True, dry_run=dry_run)
    found = catalog.active_or_newest()
    layout = found[0].layout if found else Prefix(choose_prefix(None).path)
    change = directory.link(layout.keras, is_explicit=False, dry_run=dry_run)
    if change.actions and (warning := home_warning(layout.path)):
        progress.warn(warning)
    return change
