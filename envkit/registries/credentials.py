"""Keep passwords and tokens out of whatever envkit stores or prints."""

import re
from collections.abc import Iterable

_ADDRESS = re.compile(r"[a-z+]*(?:https?|ssh)://[^\s\"'`]+")
_SECRET_FIELD = r"(?<=[?&])[\w.-]*(?:token|key|sig|secret|pass|auth|cred)[\w.-]*=[^&#\s]*"


def without_credentials(text: str) -> str:
    """For a message: it shows that something was there."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]+@", "***@", text)
    text = re.sub(_SECRET_FIELD, "***", text, flags=re.I)
    return re.sub(r"(?<=/t/)[^/\s]+(?=/)", "***", text)


def strip_url_credentials(text: str) -> str:
    """For addresses that are stored. SSH's user name is no secret, and is needed."""
    return _ADDRESS.sub(lambda address: _public(address[0]), text)


def _public(address: str) -> str:
    address = re.sub(r"(?<=ssh://)([^/:@]+):[^/]*@", r"\1@", address)
    address = re.sub(r"(https?://)[^/]+@", r"\1", address)
    address = re.sub(r"(://[^/]+)/t/[^/]+(?=/)", r"\1", address)
    address, count = re.subn(_SECRET_FIELD + "&?", "", address, flags=re.I)
    return re.sub(r"[?&](?=#|$)", "", address) if count else address


def with_credentials(text: str, known: Iterable[str]) -> str:
    """Put back what the `known` addresses have: all of it for one of them, else a host's login."""
    whole = [address.partition("#")[0] for each in known for address in _ADDRESS.findall(each)]
    files = {_public(address): address for address in whole}
    starts = (re.match(r".*?(://[^/]+)", address) for address in whole)
    credential_urls = {_public(f"http{m[1]}")[4:]: m[1] for m in starts if m and "@" in m[1]}

    def restored(found: re.Match[str]) -> str:
        address, mark, fragment = found[0].partition("#")
        if address not in files and "ssh://" not in address:
            return re.sub(
                r"://[^/]+", lambda host: credential_urls.get(host[0], host[0]), found[0], count=1
            )
        return f"{files.get(address, address)}{mark}{fragment}"

    return _ADDRESS.sub(restored, text)
