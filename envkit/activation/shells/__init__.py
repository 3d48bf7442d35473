"""Render an activation for each family of shells.

A script notes each change in exported variables, so that any shell that inherits them (a job,
say) can take the changes back before it activates again:

    _ENVKIT_CHANGED       the names, each followed by a comma
    _ENVKIT_ADDED_<name>  the directories put on a search path; only those are taken off again
    _ENVKIT_OLD_<name>    the value before, if there was one
    _ENVKIT_NEW_<name>    the value set; if the user has changed it since, theirs stays
    _ENVKIT_LEASE         the script that took a lease on the build, and releases it
    _ENVKIT_MODULES       the script that loaded modules; _OURS are those, _BEFORE the earlier ones
"""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envkit.activation.variables import OWN_BUILD, SHARED_BUILD, XDG_CACHES, Activation
from envkit.compat.platforms import MACHINES, other_machine
from envkit.system.text import fill_template


@dataclass(frozen=True)
class Shell:
    """Holds the syntax of one family of shells, and renders scripts in it."""

    suffix: str
    quote: Callable[[str], str]
    set: str
    unset: str
    prepend: str
    append: str
    default: str
    unless_cached: str
    """Runs STEP unless $XDG_CACHE_HOME has the directory NAME."""
    join: Callable[[list[str]], str] = '"$_envkit_shared"'.join
    """Puts the shared build's path between quoted parts."""

    @property
    def script(self) -> str:
        return "activate" if self.suffix == "sh" else f"activate.{self.suffix}"

    def template(self, name: str, **fields: str) -> str:
        """Fill in this shell's template of a name."""
        return fill_template(Path(__file__).parent / f"{name}.{self.suffix}", fields)

    def changes(self, activation: Activation) -> str:
        """Render the lines that set an activation's variables."""
        steps = [
            (self.unset if value is None else self.set, name, value or "")
            for name, value in activation.variables.items()
        ]
        steps += [(self._default(name), name, text) for name, text in activation.defaults.items()]
        steps += [(self.prepend, name, directory) for name, directory in activation.paths.items()]
        steps += [(self.append, name, text) for name, text in activation.flags.items()]
        return "\n".join(
            step.format(name=name, value=self.word(text)) for step, name, text in steps
        )

    def _default(self, name: str) -> str:
        if name not in XDG_CACHES:
            return self.default
        return self.unless_cached.replace("NAME", XDG_CACHES[name]).replace("STEP", self.default)

    def word(self, text: str) -> str:
        """Quote a value, leaving the shared build's path to be filled in when the script runs."""
        return self.join([self.quote(part) for part in text.split(SHARED_BUILD)])

    def share(self, activation: Activation) -> str:
        """Render the lines that find a shared environment's build and check it."""
        base = activation.shared_base
        if base is None:
            return ""
        link, marker, error = map(self.quote, (base.link, base.marker, base.error))
        return self.template("share", path=link, mark=marker, message=error)

    def machine(self, activation: Activation) -> str:
        """Render the lines that refuse a node with the other processor."""
        own, other = MACHINES[activation.platform], other_machine(activation.platform)
        message = f"envkit: {activation.name} is for {own}, and this machine is {other}."
        return self.template("machine", other=self.quote(other), message=self.quote(message))

    def enter(self, activation: Activation) -> str:
        """Render the changes alone, with no prompt and no `deactivate` command."""
        load = self.machine(activation) + "\n" + self.share(activation)
        if activation.module_helper:
            load += self.template("load", helper=self.quote(activation.module_helper))
        if activation.lease_helper:
            load += self.template("take", helper=self.quote(activation.lease_helper))
        return self.template(
            "enter",
            undo=self.template("undo"),
            load=load,
            changes=self.changes(activation),
            directories=" ".join(map(self.quote, activation.directories)),
            private=" ".join(map(self.quote, activation.private_directories)),
            keras=self.quote(activation.keras),
        )

    def activate(self, activation: Activation, root: Path) -> str:
        """Render the whole `activate` script."""
        return self.template(
            "activate",
            enter=self.enter(activation),
            undo=self.template("undo"),
            label=self.quote(f"({activation.name}) "),
            deactivate=self.quote(str(root / f"deactivate.{self.suffix}")),
        )


def _quote_csh(text: str) -> str:
    # History expansion and newlines act even inside single quotes.
    return "'" + re.sub(r"[!\n]", r"\\\g<0>", text).replace("'", r"'\''") + "'"


def _quote_fish(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"


def _quote_tcl(text: str) -> str:
    escaped = re.sub(r'[][\\"${}]', r"\\\g<0>", text)
    return '"' + escaped.replace(OWN_BUILD, "${_envkit_build}") + '"'


TCL = Shell(
    suffix="tcl",
    quote=_quote_tcl,
    set="setenv {name} {value}",
    unset="unsetenv {name}",
    prepend="prepend-path {name} {value}",
    append='append-path --delim " " {name} {value}',
    default="if {{![info exists env({name})] || $env({name}) eq {value}}} "
    "{{setenv {name} {value}}}",
    unless_cached="if {{![info exists env(XDG_CACHE_HOME)] || "
    "![file isdirectory $env(XDG_CACHE_HOME)/NAME]}} {{STEP}}",
    join=lambda parts: '"' + "${_envkit_shared}".join(part[1:-1] for part in parts) + '"',
)
POSIX = Shell(
    suffix="sh",
    quote=shlex.quote,
    set="_envkit_set {name} {value}",
    unset="_envkit_set {name}",
    prepend="_envkit_prepend {name} {value}",
    append='_envkit_set {name} "${{{name}:+${name} }}"{value}',
    default='[ -n "${{{name}-}}" ] || _envkit_set {name} {value}',
    unless_cached='[ -d "${{XDG_CACHE_HOME:-/dev/null}}/NAME" ] || STEP',
)
FISH = Shell(
    suffix="fish",
    quote=_quote_fish,
    set="_envkit_set {name} {value}",
    unset="_envkit_set {name}",
    prepend="_envkit_prepend {name} {value}",
    append='_envkit_set {name} (string trim -- "${name} "{value})',
    default="set -q {name}; or _envkit_set {name} {value}",
    unless_cached='set -q XDG_CACHE_HOME; and test -d "$XDG_CACHE_HOME/NAME"; or STEP',
)
# csh has no functions, and substitutes a line's variables before it tests the line's `if`.
_CSH_NOTE = 'setenv _ENVKIT_CHANGED "${{_ENVKIT_CHANGED}}{name},"\n'
_CSH_SAVE = _CSH_NOTE + "if ($?{name}) eval 'setenv _ENVKIT_OLD_{name} ${name}:q'\n"
_CSH_OLD = "set _envkit_old = ''\nif ($?{name}) eval 'set _envkit_old = ${name}:q'\n"
_CSH_NEW = "\nsetenv _ENVKIT_NEW_{name} ${name}:q"
CSH = Shell(
    suffix="csh",
    quote=_quote_csh,
    set=_CSH_SAVE + "setenv {name} {value}" + _CSH_NEW,
    unset=_CSH_SAVE + "unsetenv {name}",
    default="if (! $?{name}) then\n" + _CSH_NOTE + "setenv {name} {value}" + _CSH_NEW + "\nendif",
    unless_cached="set _envkit_old = /dev/null\n"
    "if ($?XDG_CACHE_HOME) eval 'set _envkit_old = $XDG_CACHE_HOME:q'\n"
    "if (! -d $_envkit_old:q/NAME) then\nSTEP\nendif",
    prepend=_CSH_NOTE
    + _CSH_OLD
    + 'if ($%_envkit_old) set _envkit_old = ":"$_envkit_old:q\n'
    + "setenv _ENVKIT_ADDED_{name} {value}\nsetenv {name} {value}$_envkit_old:q",
    append=_CSH_SAVE
    + _CSH_OLD
    + 'if ($%_envkit_old) set _envkit_old = $_envkit_old:q" "\n'
    + "setenv {name} $_envkit_old:q{value}"
    + _CSH_NEW,
)

SHELLS = {
    **dict.fromkeys(["bash", "zsh", "sh", "dash", "ksh"], POSIX),
    **dict.fromkeys(["tcsh", "csh"], CSH),
    "fish": FISH,
}
