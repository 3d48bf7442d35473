"""Keep passwords and tokens out of whatever envkit stores or prints."""

import re
from collections.abc import Iterable

_WITH_LOGIN = re.compile(r"(https?://)([^/\s]+)@([^/\s@\"']+)")


def without_credentials(text: str) -> str:
    """For a message: it shows that something was there."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]+@", "***@", text)
    return re.sub(r"(?<=/t/)[^/\s]+(?=/)", "***", text)


def without_login(text: str) -> str:
    """For an address that is stored. SSH's user name is no secret, and is needed."""
    return _WITH_LOGIN.sub(r"\1\3", text)


def without_token(channel_address: str) -> str:
    return re.sub(r"/t/[^/\s]+(?=/)", "", without_login(channel_address))


def with_logins(text: str, known: Iterable[str]) -> str:
    """Put back the logins that the `known` addresses have for their hosts."""
    logins = {f"{m[1]}{m[3]}/": f"{m[0]}/" for each in known for m in _WITH_LOGIN.finditer(each)}
    return re.sub(r"https?://[^/\s]+/", lambda start: logins.get(start[0], start[0]), text)
