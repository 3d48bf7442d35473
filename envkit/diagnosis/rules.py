"""The formats of causes.toml and rules.toml."""

import functools
import re
from pathlib import Path

from envkit.compat.entry import Table
from envkit.system.documents import read_document

HERE = Path(__file__).parent


class Cause(Table, frozen=True, kw_only=True):
    summary: str
    fix: str
    tell: str = ""
    no_gpu: bool = False


class Causes(Table, frozen=True, kw_only=True):
    version: int
    cause: dict[str, Cause]


class Rule(Table, frozen=True, kw_only=True):
    topic: str
    weight: int
    causes: tuple[str, ...]
    match: tuple[str, ...]
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    detail: str = ""


class Harmless(Table, frozen=True, kw_only=True):
    id: str
    summary: str
    match: tuple[str, ...]
    when: tuple[str, ...] = ()


class Rules(Table, frozen=True, kw_only=True):
    version: int
    sign: dict[str, tuple[str, ...]]
    rule: tuple[Rule, ...]
    harmless: tuple[Harmless, ...]

    @property
    def patterns(self) -> list[str]:
        lists = [*self.sign.values(), *(each.match for each in self.rule + self.harmless)]
        return list(dict.fromkeys(pattern for each in lists for pattern in each))


@functools.cache
def causes() -> dict[str, Cause]:
    return read_document(HERE / "causes.toml", Causes, newest=1).cause


@functools.cache
def rules() -> Rules:
    return read_document(HERE / "rules.toml", Rules, newest=1)


def fix_for(cause: str) -> str:
    return causes()[cause].fix


def literal_of(pattern: str) -> str:
    """The longest text that every match holds. A pattern has no `|` outside brackets."""
    text = re.sub(r"\\[bdwsSW]|\[(?:\\.|[^\]\\])*\]|(\\.)", lambda m: m[1] or "\0", pattern)
    while (inner := re.sub(r"(?<!\\)\((?:\\.|[^()\\])*\)", "\0", text)) != text:
        text = inner
    text = re.sub(r"(\\.|.)[?*]|(\\.)|[.^$+]", lambda m: m[2][1] if m[2] else "\0", text)
    return max(text.split("\0"), key=len)
