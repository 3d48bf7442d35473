"""Let `module load` enter an environment."""

from envkit.activation.modulefile import is_loadable, publish
from envkit.activation.runner import require_activatable
from envkit.activation.scripts import pin_earlier_build
from envkit.envs.catalog import reference_to
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError


def publish_modulefile(record: EnvRecord, *, dry_run: bool) -> None:
    """Publish an environment's modulefile, or raise if no module system could load it."""
    require_activatable(record)
    if not is_loadable(record):
        raise EnvkitError(
            f"Module systems cannot read {record.prefix}, as it has a space or a bracket.",
            f"Write it elsewhere: envkit export {reference_to(record)} --format modulefile -o FILE",
        )
    if not dry_run:
        pin_earlier_build(record)
        publish(record)
