"""Find the user's environments, and the site's. Nothing here writes."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from envkit.envs.home_copies import copy_of, read_copies, saved_directories
from envkit.envs.prefix import NAME, PRIVATE, Prefix
from envkit.envs.record import RECORD, EnvRecord, read_record
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.sites.recognition import known_site
from envkit.sites.storage import default_prefixes
from envkit.sites.variables import expanded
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

    The copies in the home say where to look, but may be stale or another cluster's. So one that
    is really there comes first, even if the home has no record of it.
    """
    return _among(name, saved_directories().get(name, []))


def _among(name: str, directories: list[Path]) -> EnvRecord | None:
    errors: list[UsageError] = []
    copies = read_copies(directories, errors.append)

    def found_at(path: Path) -> EnvRecord | None:
        try:
            return at_path(path)
        except UsageError as error:
            errors.append(error)
            return None

    if len(copies) > 1:
        defaults = [default.path for default in default_prefixes()]
        copies.sort(key=lambda copy: copy.record.layout.path not in defaults)
    for copy in copies:
        if found := found_at(copy.record.path):
            return found
    here = [copy.record for copy in copies if copy.is_here]
    if linked := [record for record in here if os.path.lexists(record.path)]:
        return linked[0]
    for path in (Prefix(default.path).environment(name) for default in default_prefixes()):
        if os.path.lexists(path) and is_mine(path) and (found := found_at(path)):
            return found
    if errors and not copies:
        raise errors[-1]
    saved = here or [copy.record for copy in copies]
    return max(saved, key=lambda record: record.created, default=None)


def is_here(record: EnvRecord) -> bool:
    """Tell whether an environment is known to be on this cluster's storage, even if purged."""
    if os.path.exists(record.path / PRIVATE / RECORD):
        return True
    copy = copy_of(record)
    return bool(copy and copy.is_here)


def everything(
    on_unreadable: Callable[[EnvkitError], None] = lambda error: None,
) -> list[EnvRecord]:
    """List the user's environments, oldest first."""
    saved, records = saved_directories(), []
    for name in sorted(saved.keys() | _names_on_default_prefixes()):
        try:
            records.append(_among(name, saved.get(name, [])))
        except UsageError as error:
            on_unreadable(error)
    return sorted(filter(None, records), key=lambda record: record.created)


def published() -> list[EnvRecord]:
    """List the shared environments on the prefixes that the site's profile publishes."""
    site, records = known_site(), []
    for prefix in filter(None, map(expanded, site.published if site else ())):
        with contextlib.suppress(OSError):
            for path in sorted(Prefix(Path(prefix)).envs.iterdir()):
                with contextlib.suppress(UsageError):
                    records.append(at_path(path))
    return [record for record in records if record and record.shared]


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
    # A module may have activated one that is neither the user's nor published.
    others = published()
    for candidates in (records, others, filter(None, [active()])):
        matching = [each for each in candidates if spelling in _spellings(each)]
        if len(matching) == 1:
            return matching[0]
        if matching:
            break
    records += others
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


def _names_on_default_prefixes() -> set[str]:
    names: set[str] = set()
    for directory in (Prefix(each.path).envs for each in default_prefixes()):
        with contextlib.suppress(OSError):
            names.update(os.listdir(directory))
    return {name for name in names if re.fullmatch(NAME, name)}
