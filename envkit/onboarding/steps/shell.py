"""Put envkit on PATH, and point other tools' caches away from home, in the start-up file."""

import difflib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from envkit.activation.shells import CSH, FISH, POSIX, SHELLS
from envkit.onboarding import rc_block
from envkit.onboarding.journal import Block, journal_path
from envkit.onboarding.managed_files import file_step, record_files
from envkit.onboarding.member import Member, Step
from envkit.system.own_python import purge_guard, shell_command

BACKUP = ".before-envkit"
NOTICE = "# Added by `envkit onboard`. `envkit onboard --undo` takes it out."


@dataclass(frozen=True)
class Syntax:
    """Holds one shell's lines for setting a variable and PATH, unless they are set."""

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


def rc_file(shell: str) -> Path:
    """Return the start-up file that a shell reads."""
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
    """Yield the steps that write the `envkit` command and the start-up file's block."""
    launcher = journal_path().with_name("bin") / "envkit"
    text = f'#!/bin/sh\n{purge_guard()}exec {shell_command()} -m envkit "$@"\n'
    yield from file_step(member, "command", "Write the envkit command", launcher, text)
    yield from _block_steps(member, rc_file(member.shell), _block_lines(member, launcher.parent))
    if member.shell == "bash":
        yield from _login_steps(member)


def _block_lines(member: Member, programs: Path) -> tuple[str, ...]:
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


def _block_steps(member: Member, path: Path, lines: tuple[str, ...]) -> Iterator[Step]:
    journal = member.journal
    before, known = rc_block.read_rc_file(path), journal.blocks.get(str(path))
    earlier, backup = known.lines if known else (), path.with_name(path.name + BACKUP)
    after = rc_block.with_block(before, path, lines, earlier)
    if after == before or (earlier == lines and rc_block.has_block(before, path)):
        return
    if os.path.exists(path) and not os.access(path, os.W_OK):
        added = "\n".join(lines[1:])
        member.warnings.append(f"{path} is read-only, and is left so. Add to it:\n{added}")
        return

    def run(_: object) -> None:
        # Again, as the member may have edited it while the environments were built.
        text, exists = rc_block.read_rc_file(path), os.path.lexists(path)
        is_there = known and rc_block.has_block(text, path)
        first = (
            known if known and is_there else Block((), not exists, rc_block.lacks_line_end(text))
        )
        # Until it is written, the lines of both versions are envkit's.
        journal.blocks[str(path)] = Block(
            (*earlier, *lines, rc_block.END), first.made_file, first.ended_line
        )
        journal.record_directories(path.parent)
        if path.exists() and not is_there and not os.path.lexists(backup):
            rc_block.write_rc_file(backup, text, mode=path.stat().st_mode)
            record_files(journal, [backup])
        rc_block.write_rc_file(path, rc_block.with_block(text, path, lines, earlier))
        journal.blocks[str(path)] = Block(lines, first.made_file, first.ended_line)
        journal.save()

    shown = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    change = "\n".join(line for line in list(shown)[2:] if not line.startswith("@@"))
    summary = f"{'Update the' if known else 'Add a'} block in {path}"
    if path.exists() and not known:
        summary += f" (a copy stays in {backup.name})"
    yield Step("shell", summary, run, change)


def _login_steps(member: Member) -> Iterator[Step]:
    """Have bash read ~/.bashrc at login, when it reads only the first of three other files."""
    files = [Path.home() / name for name in (".bash_profile", ".bash_login", ".profile")]
    first = next(filter(os.path.exists, files), None)
    line = "[ ! -f ~/.bashrc ] || . ~/.bashrc"
    if first is None:
        yield from file_step(member, "login", "Have bash read it at login", files[0], f"{line}\n")
    elif "bashrc" not in rc_block.read_rc_file(first):
        member.warnings.append(f"{first} does not read ~/.bashrc. Add to it: {line}")
