"""Refuse to work on an environment that is damaged, or is somebody else's."""

import shlex

from envkit.envs.catalog import reference_to
from envkit.envs.record import EnvRecord
from envkit.envs.state import state_of
from envkit.errors import EnvkitError
from envkit.sites.node import require_supported_machine
from envkit.system.files import is_mine


def require_ready(record: EnvRecord) -> None:
    """Raise if an environment has lost files."""
    if (state := state_of(record)) != "ready":
        hint = f"Restore it first: envkit repair {reference_to(record)}"
        raise EnvkitError(f"{record.name} is {state}.", hint)


def require_changeable(record: EnvRecord) -> None:
    """Raise unless an environment is whole, and this user can give it a new build here."""
    require_supported_machine()
    require_ready(record)
    if record.shared and not is_mine(record.path):
        hint = (
            f"To add to it, take a layer of your own: envkit adopt {shlex.quote(str(record.path))}"
        )
        raise EnvkitError(f"{record.path} is not yours to change.", hint)
    if not record.layout.build_of(record.name) or not is_mine(record.path):
        raise EnvkitError(f"{record.path} is not yours to change.", "Create one of your own.")
