"""Put envkit on PATH, and point other tools' caches away from home, in the start-up file."""

import difflib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from envkit.activation.shells import CSH, FISH, POSIX, SHELLS
from envkit.onboarding import rc_block as block
from envkit.onboarding.journal import Block, journal_path
from envkit.onboarding.managed_files import claim, file_step
from envkit.onboarding.member import Member, Step
from envkit.system.own_python import purge_guard, shell_command

BACKUP = ".before-envkit"
NOTICE = "# Added by `envkit onboard`. `envkit onboard --undo` takes it out."


@dataclass(frozen=True)
class Syntax:
    unless_set: str
    unless_on_path: str


SYNTAX = {
    POSIX: Syntax(
        '[ -n "${{{0}-}}" ] || export {0}={1}',
        'command -v envkit >/dev/null || export PATH="$PATH":{}',
    ),
    CSH: Syntax("if (! $?{0}) setenv {0} {1}", "if (! -X envkit) set path = ($path:q {})"),
    FISH: Syntax("set -q {0}; or set -gx {0} {1}", "command -q envkit; or set -gxa PATH {}"),
}


def start_file(shell: str) -> Path:
    home = Path.home()
    if shell in ("tcsh", "csh"):
        # tcsh reads only the first of the two that exists.
        is_csh = shell == "csh" or (home / ".cshrc").exists()
        return home / (".cshrc" if is_csh and not (home / ".tcshrc").exists() else ".tcshrc")
    return {
        "bash": home / ".bashrc",
        "zsh": Path(os.environ.get("ZDOTDIR") or home) / ".zshrc",
        "fish": platformdirs.user_config_path("fish") / "config.fish",
    }.get(shell, home / ".profile")


def steps(member: Member) -> Iterator[Step]:
    launcher = journal_path().with_name("bin") / "envkit"
    text = f'#!/bin/sh\n{purge_guard()}exec {shell_command()} -m envkit "$@"\n'
    yield from file_step(member, "command", "Write the envkit command", launcher, text)
    yield from _block(member, start_file(member.shell), _lines(member, launcher.parent))
    if member.shell == "bash":
        yield from _read_at_login(member)


def _lines(member: Member, programs: Path) -> tuple[str, ...]:
    family, prefix, cache = SHELLS[member.shell], member.layout.path, member.layout.cache
    variables = {
        "ENVKIT_PREFIX": prefix,
        "PIP_CACHE_DIR": cache / "pip",
        "CUDA_CACHE_PATH": cache / "cuda",
        "UV_CACHE_DIR": prefix / "uv-cache",
        "CONDA_PKGS_DIRS": prefix / "conda/pkgs",
        "CONDA_ENVS_PATH": prefix / "conda/envs",
    }
    # mamba refuses to run if both of these names for it are set.
    if os.environ.get("CONDA_ENVS_DIRS"):
        del variables["CONDA_ENVS_PATH"]
    syntax = SYNTAX[family]
    lines = [syntax.unless_set.format(n, family.quote(str(v))) for n, v in variables.items()]
    return (NOTICE, *lines, syntax.unless_on_path.format(family.quote(str(programs))))


def _block(member: Member, path: Path, lines: tuple[str, ...]) -> Iterator[Step]:
    journal = member.journal
    before, known = block.read_start_file(path), journal.blocks.get(str(path))
    earlier, backup = known.lines if known else (), path.with_name(path.name + BACKUP)
    after = block.with_block(before, path, lines, earlier)
    if after == before or (earlier == lines and block.has_block(before, path)):
        return
    if os.path.exists(path) and not os.access(path, os.W_OK):
        added = "\n".join(lines[1:])
        member.warnings.append(f"{path} is read-only, and is left so. Add to it:\n{added}")
        return

    def run(_: object) -> None:
        # Again, as the member may have edited it while the environments were built.
        text, exists = block.read_start_file(path), os.path.lexists(path)
        is_there = known and block.has_block(text, path)
        first = known if known and is_there else Block((), not exists, block.lacks_line_end(text))
        # Until it is written, the lines of both versions are envkit's.
        journal.blocks[str(path)] = Block(
            (*earlier, *lines, block.END), first.made_file, first.ended_line
        )
        journal.will_make(path.parent)
        if path.exists() and not is_there and not os.path.lexists(backup):
            block.write_start_file(backup, text, mode=path.stat().st_mode)
            claim(journal, [backup])
        block.write_start_file(path, block.with_block(text, path, lines, earlier))
        journal.blocks[str(path)] = Block(lines, first.made_file, first.ended_line)
        journal.save()

    shown = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    change = "\n".join(line for line in list(shown)[2:] if not line.startswith("@@"))
    kept = f" (a copy stays in {backup.name})" * (path.exists() and not known)
    yield Step("shell", f"{'Update the' if known else 'Add a'} block in {path}{kept}", run, change)


def _read_at_login(member: Member) -> Iterator[Step]:
    """At login, bash reads only the first of these, and not ~/.bashrc."""
    files = [Path.home() / name for name in (".bash_profile", ".bash_login", ".profile")]
    first = next(filter(os.path.exists, files), None)
    line = "[ ! -f ~/.bashrc ] || . ~/.bashrc"
    if first is None:
        yield from file_step(member, "login", "Have bash read it at login", files[0], f"{line}\n")
    elif "bashrc" not in block.read_start_file(first):
        member.warnings.append(f"{first} does not read ~/.bashrc. Add to it: {line}")
