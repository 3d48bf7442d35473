"""Free the builds that environments no longer link to, once nothing can be using them."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envkit.builder.disposal import delete_build
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.envs.usage import UsageSurvey, Use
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
    heir: Path | None = None,
) -> Freed:
    """Delete the builds that are not in use. With `force`, a doubt does not keep one.

    `removed` is an environment that has just lost its link, and its last build. If it has moved,
    `heir` is its build at the new place.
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
            aside = delete_build(layout, path, progress, successor=heir, environment=record)
        else:
            successor = heir or last or layout.build_of(path.stem)
            aside = delete_build(layout, path, progress, successor=successor)
        if aside:
            freed.set_aside.append(aside)
    return freed


def older_builds(layout: Prefix, name: str) -> list[Path]:
    """List an environment's replaced builds, but for the newest, which a rollback may want."""
    retired = {
        each: time for each in layout.unlinked_builds(name) if (time := layout.retired_at(each))
    }
    return sorted(retired, key=retired.__getitem__, reverse=True)[KEPT_FOR_ROLLBACK:]


def free_if_unused(layout: Prefix, builds: Iterable[Path], progress: Progress) -> None:
    """Delete those of some builds that are the prefix's, unlinked and not in use, or else leave it.

    The change that replaced them has been made, and `clean` can try again.
    """
    unlinked = layout.unlinked_builds()
    with contextlib.suppress(OSError):
        free_builds(layout, [each for each in builds if each in unlinked], progress)
