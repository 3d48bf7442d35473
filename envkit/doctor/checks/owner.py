"""Check that the home which the doctor sees is that of the environment's user."""

import os
import pwd
import shlex
from collections.abc import Iterator
from pathlib import Path

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext


def check(context: CheckContext) -> Iterator[Finding]:
    if context.record and not context.record.shared:
        path = context.record.path
    elif context.foreign and not context.foreign.reason:
        path = context.foreign.python
    else:
        return
    if not os.path.lexists(path):
        return
    owner = path.lstat().st_uid
    # What root owns is the system's, and is meant for everybody.
    if owner in (0, os.geteuid()) or (Path.home().exists() and Path.home().stat().st_uid == owner):
        return
    try:
        name, home = pwd.getpwuid(owner).pw_name, shlex.quote(pwd.getpwuid(owner).pw_dir)
    except KeyError:
        name, home = f"user {owner}", "THEIR_HOME"
    yield Finding(
        "owner",
        "warn",
        f"This environment belongs to {name}, and is checked with your home and variables",
        "Their ~/.local or ~/.keras may break it for them. Its code runs with your rights.",
        Fix(f"Have them run it, or add: --home {home}"),
    )
