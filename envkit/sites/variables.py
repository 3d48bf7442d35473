"""Fill in the variables of a profile's paths and accounts."""

import contextlib
import grp
import os
import pwd
import string


def user_name() -> str:
    """Return the user's login name, or their number where it has no name."""
    with contextlib.suppress(KeyError):
        return os.environ.get("USER") or pwd.getpwuid(os.geteuid()).pw_name
    return str(os.geteuid())


def expanded(text: str) -> str | None:
    """Fill in a text's variables, or return None if one is not set. $USER and $GROUP always are."""
    values = {name: value for name, value in os.environ.items() if value.strip()}
    values["USER"] = user_name()
    with contextlib.suppress(KeyError):
        if "GROUP" in text and "GROUP" not in values:
            values["GROUP"] = grp.getgrgid(os.getegid()).gr_name
    template = string.Template(text)
    if not values.keys() >= set(template.get_identifiers()):
        return None
    return os.path.expanduser(template.safe_substitute(values))
