"""Refuse a build for another processor that would have to run one of its own programs."""

from collections.abc import Mapping

from envkit.compat.platforms import Platform, host_platform
from envkit.errors import EnvkitError


def require_possible_from_here(platform: Platform, options: Mapping[str, object]) -> None:
    """Raise if a platform is not this machine's, and any of some options is in use."""
    used = [name for name, is_used in options.items() if is_used]
    if used and platform != host_platform():
        raise EnvkitError(
            f"From {host_platform()}, envkit cannot build for {platform} with {' or '.join(used)}.",
            f"Leave that out, or run envkit on a {platform} node.",
        )
