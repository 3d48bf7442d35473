"""Keep passwords and tokens out of whatever envkit stores or prints."""

import re
from collections.abc import Iterable

_URL = re.compile(r"[a-z+]*(?:https?|ssh)://[^\s\"'`]+")
_HOST = re.compile(r"://[^/]+")
_SECRET_FIELD = r"(?<=[?&])[\w.-]*(?:token|key|sig|secret|pass|auth|cred)[\w.-]*=[^&#\s]*"


def without_credentials(text: str) -> str:
    """Replace credentials by `***`, for a message."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]+@", "***@", text)
    text = re.sub(_SECRET_FIELD, "***", text, flags=re.I)
    return re.sub(r"(?<=/t/)[^/\s]+(?=/)", "***", text)


def strip_url_credentials(text: str) -> str:
    """Remove credentials from URLs that get stored. SSH's user name is no secret, and stays."""
    return _URL.sub(lambda match: _strip_one(match[0]), text)


def _strip_one(url: str) -> str:
    url = re.sub(r"(?<=ssh://)([^/:@]+):[^/]*@", r"\1@", url)
    url = re.sub(r"(https?://)[^/]+@", r"\1", url)
    url = re.sub(r"(://[^/]+)/t/[^/]+(?=/)", r"\1", url)
    url, count = re.subn(_SECRET_FIELD + "&?", "", url, flags=re.I)
    return re.sub(r"[?&](?=#|$)", "", url) if count else url


def with_credentials(text: str, known: Iterable[str]) -> str:
    """Put credentials back into the URLs in a text, from the URLs in `known`.

    A URL that is known gets all of its secrets back, and another on the same host its user and
    password.
    """
    known_urls = [url.partition("#")[0] for each in known for url in _URL.findall(each)]
    by_public_url = {_strip_one(url): url for url in known_urls}
    by_public_host = {}
    for url in known_urls:
        if (host := _HOST.search(url)) and "@" in host[0]:
            by_public_host[_strip_one(f"http{host[0]}").removeprefix("http")] = host[0]

    def restore(match: re.Match[str]) -> str:
        url, separator, fragment = match[0].partition("#")
        if url not in by_public_url and "ssh://" not in url:
            return _HOST.sub(lambda host: by_public_host.get(host[0], host[0]), match[0], count=1)
        return f"{by_public_url.get(url, url)}{separator}{fragment}"

    return _URL.sub(restore, text)
