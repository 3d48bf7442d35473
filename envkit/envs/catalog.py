"""Find the user's environments. Nothing here writes."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from envkit.envs.prefix import NAME, PRIVATE, Prefix
from envkit.envs.record import RECORD, EnvRecord, read_record, records_directory
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.sites.storage import default_prefixes
from envkit.system.files import absolute, is_mine, is_same_place


def at_path(path: Path) -> EnvRecord | None:
    """Return the environment that is really at a path, whoever made it."""
    if not os.path.exists(f"{path}/{PRIVATE}/{RECORD}"):
        return None
    record = read_record(path / PRIVATE)
    is_in_place = record.path == path or is_same_place(record.path, path)
    return record if is_in_place else None


def by_name(name: str) -> EnvRecord | None:
    """Find the user's environment of a name.

    The record in the home directory says where to look. If the home was read-only when the
    environment was made, there is none, and the default prefixes are searched.
    """
    saved = None
    unreadable = None
    saved_at = records_directory() / name
    if os.path.exists(f"{saved_at}/{RECORD}"):
        try:
            saved = read_record(saved_at)
        except UsageError as error:
            unreadable = error
    if saved:
        prefixes = [saved.layout]
    else:
        prefixes = [Prefix(default.path) for default in default_prefixes()]
    for path in (prefix.environment(name) for prefix in prefixes):
        try:
            if os.path.lexists(path) and (saved or is_mine(path)) and (found := at_path(path)):
                return found
        except UsageError as error:
            unreadable = error
    if unreadable and not saved:
        raise unreadable
    return saved


def everything(
    on_unreadable: Callable[[EnvkitError], None] = lambda error: None,
) -> list[EnvRecord]:
    """List the user's environments, oldest first."""
    records = []
    for name in sorted(_names()):
        try:
            records.append(by_name(name))
        except UsageError as error:
            on_unreadable(error)
    return sorted(filter(None, records), key=lambda record: record.created)


def active() -> EnvRecord | None:
    """Return the environment that is active in this shell."""
    for variable in ("ENVKIT_ACTIVE", "VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(variable) and (record := at_path(Path(os.environ[variable]))):
            return record
    return None


def active_or_newest() -> tuple[EnvRecord, str] | None:
    """Return the environment that a command without NAME means, and words that say why."""
    if record := active():
        return record, "the active environment"
    if records := everything():
        return records[-1], "your newest environment"
    return None


def find(name_or_path: str) -> EnvRecord:
    """Find an environment by its name in any letter case, or by its path."""
    if "/" in name_or_path:
        record = at_path(absolute(name_or_path))
    elif re.fullmatch(NAME, name_or_path):
        record = by_name(name_or_path)
    else:
        record = None
    if record:
        return record
    records = everything()
    spelling = name_or_path.strip().lower()
    matching = [each for each in records if spelling in _spellings(each)]
    if len(matching) == 1:
        return matching[0]
    advice = "`envkit list` shows yours." if records else "`envkit create tf-gpu` makes one."
    suggestion = did_you_mean(spelling, [each.name for each in records])
    raise UsageError(f"There is no environment {name_or_path!r}.", suggestion + advice)


def reference_to(record: EnvRecord) -> str:
    """Return the shell word by which a command finds this very environment.

    That is its name, unless the name finds another one or none. Then it is its path.
    """
    try:
        found = by_name(record.name)
    except UsageError:
        found = None
    if found and is_same_place(found.layout.envs, record.layout.envs):
        return shlex.quote(record.name)
    return shlex.quote(str(record.path))


def _spellings(record: EnvRecord) -> set[str]:
    """List the names that find an environment, such as `tf-gpu` for one named after its entry."""
    names = {record.name.lower()}
    if record.name == record.entry.name:
        framework = record.entry.framework
        names.add(record.entry.family)
        names |= {name.replace(framework.short, framework.title.lower(), 1) for name in names}
    return names


def _names() -> set[str]:
    names: set[str] = set()
    for directory in (
        records_directory(),
        *(Prefix(each.path).envs for each in default_prefixes()),
    ):
        with contextlib.suppress(OSError):
            names.update(os.listdir(directory))
    return {name for name in names if re.fullmatch(NAME, name)}
