"""Tell quickly whether an environment is whole."""

from typing import Literal

from envkit.envs.file_index import INDEX, missing_from_index
from envkit.envs.image import IMAGE, is_cut_off
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import LOCK, EnvRecord
from envkit.errors import UsageError

State = Literal["ready", "damaged", "purged"]


def state_of(record: EnvRecord) -> State:
    """Judge whether an environment has all the files that an import may need."""
    if not missing_files(record):
        return "ready"
    return "purged" if record.is_purged else "damaged"


def has_index(record: EnvRecord) -> bool:
    """Tell whether an environment was built with an index. An earlier envkit wrote none."""
    return INDEX in record.sentinel_files


def missing_files(record: EnvRecord) -> list[str]:
    """List files that an environment has lost: at least one, if an import may need any of them."""
    if missing := record.missing:
        return missing
    if record.packed and is_cut_off(record.path / IMAGE):
        return [IMAGE]
    if has_index(record) and not missing_from_index(record.path):
        return []
    # The index knows nothing of pip. These are slow to import.
    from envkit.envs.build import current_build
    from envkit.envs.damage import missing_importable_files

    try:
        return missing_importable_files(current_build(record))
    except UsageError:
        return [f"{PRIVATE}/{LOCK}"]
