"""Fill in the variables of a profile's paths and accounts."""

import contextlib
import grp
import os
import pwd
import string


def user_name() -> str:
    with contextlib.suppress(KeyError):
        return os.environ.get("USER") or pwd.getpwuid(os.geteuid()).pw_name
    return str(os.geteuid())


def expanded(text: str) -> str | None:
    """None if it uses a variable that is not set. $USER and $GROUP always are."""
    known = {name: value for name, value in os.environ.items() if value.strip()}
    known["USER"] = user_name()
    with contextlib.suppress(KeyError):
        if "GROUP" in text and "GROUP" not in known:
            known["GROUP"] = grp.getgrgid(os.getegid()).gr_name
    template = string.Template(text)
    if not known.keys() >= set(template.get_identifiers()):
        return None
    return os.path.expanduser(template.safe_substitute(known))
