"""Evaluate requirements' markers for a cluster's node."""

import functools
import re
from collections.abc import Set

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from envkit.compat.platforms import MACHINES, X86, Platform

_PYTHONS = [f"3.{minor}" for minor in range(6, 16)]
# The forms of PEP 508, of pylock.toml, and of uv.lock where extras conflict.
_GROUP_TEST = re.compile(
    r"""extra\s*(?P<operator>[=!]=)\s*["'](?P<extra>[^"']*)["']"""
    r"""|["'](?P<group>[^"']*)["'] (?P<negation>not )?in (?:extras|dependency_groups)"""
)


@functools.cache
def applies(marker: str, python: str, platform: Platform = X86) -> bool:
    """Tell whether a marker holds on a cluster's node with that Python. An empty one does."""
    node = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": MACHINES[platform],
    }
    node |= {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
    return not marker or Marker(marker).evaluate(node)


def may_apply(marker: str) -> bool:
    """Tell whether a marker holds with any Python. Raise ValueError if it is no marker."""
    return any(applies(marker, python) for python in _PYTHONS)


def without_groups(marker: str, chosen: Set[str]) -> str:
    """Replace a marker's tests for extras and groups by ones that always or never hold."""

    def outcome(test: re.Match[str]) -> str:
        name = canonicalize_name(test["extra"] or test["group"] or "")
        # uv writes an extra as `extra-LENGTH-PACKAGE-NAME`.
        if encoded := re.fullmatch(r"(?:extra|group)-([0-9]{1,3})-(.*)", name):
            name = canonicalize_name(encoded[2][int(encoded[1]) + 1 :])
        is_negated = test["operator"] == "!=" or bool(test["negation"])
        return f'os_name {"==" if (name in chosen) != is_negated else "!="} "posix"'

    return _GROUP_TEST.sub(outcome, marker)
