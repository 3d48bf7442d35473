"""Keep the caches of a shared environment's users out of their homes."""

import contextlib
import os
from pathlib import Path

from envkit.activation.variables import XDG_CACHES, members_caches
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.sites.profile import Site
from envkit.sites.storage import default_prefixes


def cache_variables(record: EnvRecord, site: Site | None, *, may_write: bool) -> dict[str, str]:
    """Return defaults that put the caches on the user's own prefix, if it is not in the home."""
    prefix = default_prefixes(site)[0].path
    if not record.shared or prefix.is_relative_to(Path.home()):
        return {}
    cache = Prefix(prefix).cache
    if may_write:
        # Hugging Face keeps the user's token there.
        with contextlib.suppress(OSError):
            (cache / "huggingface").mkdir(mode=0o700, parents=True, exist_ok=True)
    own = os.environ.get("XDG_CACHE_HOME")
    kept = [name for name, each in XDG_CACHES.items() if own and os.path.isdir(f"{own}/{each}")]
    return {name: text for name, text in members_caches(record, cache).items() if name not in kept}
