"""Take back what the journal says that onboarding did, and nothing that the member did since."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from envkit.builder.prefix_lock import locked_prefix
from envkit.envs.prefix import Prefix
from envkit.keras.directory import keras_dir, unlink
from envkit.onboarding import rc_block
from envkit.onboarding.journal import Block, Journal, journal_path, read_journal
from envkit.onboarding.managed_files import is_untouched
from envkit.onboarding.member import Step
from envkit.onboarding.steps.environments import changes_by_member, onboarded_env
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine
from envkit.system.files import remove_tree
from envkit.workflows.clean import CACHES
from envkit.workflows.remove import remove


def plan_undo() -> tuple[list[Step], list[str]]:
    """List the steps that undo onboarding, and a sentence for each thing that stays."""
    require_supported_machine()
    kept: list[str] = []
    return list(_undo_steps(read_journal(), kept)), kept


def _undo_steps(journal: Journal, kept: list[str]) -> Iterator[Step]:
    for name, each in journal.blocks.items():
        if rc_block.has_block(rc_block.read_rc_file(Path(name)), Path(name)):
            yield Step(
                "shell", f"Take the block out of {name}", partial(_remove_block, Path(name), each)
            )
    yield from _environment_steps(journal, kept)
    present = [path for path in map(Path, journal.files) if os.path.lexists(path)]
    own = [path for path in present if is_untouched(journal, path)]
    for path in present:
        if path not in own:
            reason = "you made it a link" if path.is_symlink() else "it was edited"
            kept.append(f"{path} stays, as {reason}.")
    if own:
        summary = f"Delete the {len(own)} files that it wrote"
        yield Step("files", summary, partial(_delete, journal, own), "\n".join(map(str, own[:20])))
    yield from _keras_steps(journal, own, kept)
    if journal_path().exists():
        yield Step(
            "folders", "Delete its empty directories, and its journal", partial(_finish, journal)
        )


def _remove_block(path: Path, known: Block, _: Progress) -> None:
    rc_block.remove_block(path, known)


def _environment_steps(journal: Journal, kept: list[str]) -> Iterator[Step]:
    for name, made in journal.envs.items():
        if not (record := onboarded_env(journal, name)):
            continue
        if own := changes_by_member(record, made):
            kept.append(f"{name} stays, with your {own[0]}. To delete it: envkit remove {name}")
        else:
            yield Step(f"env.{name}", f"Delete {name} at {record.path}", partial(remove, record))


def _delete(journal: Journal, paths: list[Path], _: Progress) -> None:
    for path in paths:
        if is_untouched(journal, path):
            path.unlink()


def _keras_steps(journal: Journal, deleted: list[Path], kept: list[str]) -> Iterator[Step]:
    link, now = journal.keras, keras_dir()
    if not link or not now.target or now.target != Path(os.path.realpath(link.target)):
        return
    if any(path.is_file() and path not in deleted for path in now.target.rglob("*")):
        kept.append(f"Your Keras files stay in {link.target}")

    def run(progress: Progress) -> None:
        _remove_empty([each for each in journal.directories if now.target in Path(each).parents])
        for warning in unlink(copy_back=link.was == "folder", dry_run=False).warnings:
            progress.warn(warning)
        if link.was == "folder":
            now.path.mkdir(exist_ok=True)

    summary = (
        "Make ~/.keras a directory again" if link.was == "folder" else "Remove the link ~/.keras"
    )
    yield Step("keras", summary, run)


def _finish(journal: Journal, progress: Progress) -> None:
    for directory in map(Path, journal.directories):
        layout = Prefix(directory.parent.parent)
        is_cache = directory == layout.cache and directory.is_dir()
        if is_cache and not any(layout.envs.glob("*")):
            with locked_prefix(layout, progress):
                # Others may hold the member's downloads, or credentials.
                for name in (*CACHES, "cuda", "visits"):
                    remove_tree(directory / name)
                _remove_empty([str(directory / name) for name in ("huggingface", "sessions")])
    journal_path().unlink()
    _remove_empty(journal.directories)


def _remove_empty(directories: list[str]) -> None:
    for directory in sorted(directories, key=len, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
