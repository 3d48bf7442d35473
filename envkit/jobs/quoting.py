"""Write a word for bash so that it arrives unchanged, stays on one line and passes shellcheck.

One line matters: Grid Engine takes `#$` for a directive at the start of any line of a script.
"""

import os
import re
from collections.abc import Iterable, Mapping

_KEYWORDS = {"do", "done", "elif", "else", "esac", "fi", "in", "then"}
_ESCAPES = {"\n": r"\n", "\t": r"\t", "\r": r"\r", "\\": r"\\", "'": r"\'"}


def quote(word: str) -> str:
    """Quote one word for bash, in the plainest form that is safe."""
    if re.fullmatch(r"[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+:,./=-]*", word) and word not in _KEYWORDS:
        return word
    if all(map(_is_plain, word)) and not word.startswith("~"):
        if not re.search(r"['$`\\]", word):
            return f"'{word}'"
        if not re.search(r"[!\\]", word):
            return '"{}"'.format(re.sub(r'["$`]', r"\\\g<0>", word))
    return "$'{}'".format("".join(map(_escaped, word)))


def join(words: Iterable[str]) -> str:
    """Quote words for bash, and join them into a command line."""
    return " ".join(map(quote, words))


def default_lines(variables: Mapping[str, str]) -> list[str]:
    """Return the lines that set variables, unless the user has."""
    return [
        f'[ -n "${{{name}-}}" ] || export {name}={quote(value)}'
        for name, value in variables.items()
    ]


def _is_plain(character: str) -> bool:
    # shellcheck takes curly quotes and long dashes for a word processor's damage.
    return character.isprintable() and not "\u2010" <= character <= "\u2037"


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if _is_plain(character) and character not in "~`$":
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
