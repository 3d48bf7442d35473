"""Write and track onboarding's files. Once the member edits one, it is theirs."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envkit.envs.wheel_records import digest_of_bytes, digest_of_file
from envkit.onboarding.journal import Journal, WrittenFile
from envkit.onboarding.member import Member, Step
from envkit.progress import Progress
from envkit.system.outputs import rewriting


def is_untouched(journal: Journal, path: Path) -> bool:
    """Tell whether onboarding wrote a file, and nobody has changed it since."""
    known = journal.files.get(str(path))
    is_file = path.is_file() and not path.is_symlink()
    return known is not None and is_file and digest_of_file(str(path)) in known.hashes


def file_step(
    member: Member, step: str, summary: str, path: Path, text: str, *, inputs: str | None = None
) -> Iterator[Step]:
    """Yield a step that writes a file, unless it is current or the member has edited it.

    With `inputs`, it is written anew only when those change.
    """
    journal, digest = member.journal, digest_of_bytes(os.fsencode(text))
    known, inputs = journal.files.get(str(path), WrittenFile(())), inputs or digest
    left_alone = f"{path} is yours, and is left as it is. Delete it for the lab's."
    if os.path.lexists(path):
        if known.inputs == inputs or (path.is_file() and digest_of_file(str(path)) == digest):
            return
        if not is_untouched(journal, path):
            member.warnings.append(left_alone)
            return

    def run(progress: Progress) -> None:
        # Again, as the member may have written it while the environments were built.
        if os.path.lexists(path) and not is_untouched(journal, path):
            progress.warn(left_alone)
            return
        journal.files[str(path)] = WrittenFile((*known.hashes, digest))
        journal.record_directories(path.parent)
        with rewriting(path, new_mode=0o777 if text.startswith("#!") else 0o666) as file:
            file.write(os.fsencode(text))
        journal.files[str(path)] = WrittenFile((digest,), inputs)
        journal.save()

    yield Step(step, f"{summary}: {path}", run)


def record_files(journal: Journal, paths: Sequence[Path]) -> None:
    """Record files and directories that another program has just written for onboarding."""
    for path in paths:
        for each in (path, *path.rglob("*")):
            if each.is_dir():
                journal.directories.append(str(each))
            elif each.is_file():
                journal.files[str(each)] = WrittenFile((digest_of_file(str(each)),))
    journal.save()


@contextlib.contextmanager
def recording_files(journal: Journal, *paths: Path) -> Iterator[None]:
    """Record whatever the body writes at these paths, unless a path is already the member's."""
    own = [path for path in paths if not os.path.lexists(path) or is_untouched(journal, path)]
    try:
        yield
    finally:
        record_files(journal, own)
