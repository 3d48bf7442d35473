"""Mend or name what web pages, chats and word processors do to text that is copied from them."""

import re
import unicodedata

# Both are the insides of a character class.
ODD_SPACES = "\xa0\u2000-\u200a\u202f\u205f\u3000"
INVISIBLE = "\xad\u200b\u200e\u200f\u2060\ufeff"
DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_FENCE = re.compile(r"(```|~~~)[`~]* ?[\w.+-]*")


def with_plain_spaces(text: str) -> str:
    """Replace no-break spaces and their like by plain ones, and drop invisible characters."""
    if text.isascii():
        return text
    return re.sub(f"[{INVISIBLE}]", "", re.sub(f"[{ODD_SPACES}]", " ", text))


def without_fence(text: str) -> str:
    """Empty the lines of a Markdown fence around a whole text, so that lines keep their numbers."""
    first, _, rest = text.strip().partition("\n")
    last = rest.rpartition("\n")[2]
    if not _FENCE.fullmatch(first.strip()) or not _FENCE.fullmatch(last.strip()):
        return text
    before, _, after = text.replace(first, "", 1).rpartition(last)
    return before + after


def lookalike_hint(text: str) -> str | None:
    """Say what to correct in a piece of a line that looks right and is not, if anything."""
    if _FENCE.fullmatch(text.strip()):
        return "That is a Markdown fence. Remove it, and any text outside it."
    for character in text:
        if character in CURLY_QUOTES:
            return f"It has a curly quote, {_name_of(character)}. Type a straight one."
        if character in DASHES:
            return f"It has a typographic dash, {_name_of(character)}. Type - or -- instead."
        if character == "\ufffd":
            return "It has a byte that is not UTF-8. Save the file as UTF-8."
        is_symbol = not character.isascii() and not character.isalnum()
        if is_symbol or (not character.isprintable() and character not in "\t\n"):
            return f"It has the character {_name_of(character)}. Retype or remove it."
    return None


def _name_of(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'control code').lower()})"
