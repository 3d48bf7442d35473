"""Free the builds that environments no longer link to, once nothing can be using them."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envkit.builder.disposal import delete_build
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.envs.usage import Use, UsageSurvey
from envkit.progress import Progress

# Replaced builds that are kept until `clean`, so that a rollback needs no network.
KEPT_FOR_ROLLBACK = 2


@dataclass
class Freed:
    """Tells what became of some unlinked builds."""

    deleted: list[Path] = field(default_factory=list)
    kept: dict[Path, Use] = field(default_factory=dict)
    set_aside: list[Path] = field(default_factory=list)


def free_builds(
    layout: Prefix,
    builds: Iterable[Path],
    progress: Progress,
    *,
    force: bool = False,
    dry_run: bool = False,
    removed: tuple[EnvRecord, Path] | None = None,
) -> Freed:
    """Delete the builds that are not in use. With `force`, a doubt does not keep one.

    `removed` is an environment that has just lost its link, and its last build.
    """
    survey, freed = UsageSurvey(layout, may_write=not dry_run), Freed()
    record, last = removed or (None, None)
    # The last build comes last, as it takes over the others' data.
    for path in sorted(builds, key=lambda each: each == last):
        use = survey.use_of(path, ignore_doubts=force)
        if use:
            freed.kept[path] = use
            continue
        freed.deleted.append(path)
        if dry_run:
            continue
        if path == last:
            aside = delete_build(layout, path, progress, successor=None, environment=record)
        else:
            successor = last or layout.build_of(path.stem)
            aside = delete_build(layout, path, progress, successor=successor)
        if aside:
            freed.set_aside.append(aside)
    return freed


def free_older_builds(layout: Prefix, name: str, progress: Progress, *, keep: int) -> None:
    """Delete an environment's replaced builds that are not in use, but for the `keep` newest."""
    retired = {each: layout.retired_at(each) or 0 for each in layout.unlinked_builds(name)}
    oldest_last = sorted(retired, key=retired.__getitem__, reverse=True)
    # The change has been made, and `clean` can try again.
    with contextlib.suppress(OSError):
        free_builds(layout, oldest_last[keep:], progress)
