"""Download pinned files from conda-forge or the user's mirror of it."""

import hashlib
import http.client
import os
import re
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Iterator, Mapping
from urllib.parse import unquote, urlsplit

from envkit.onboarding.bootstrap import FetchError
from envkit.registries.condarc import CHANNEL, channel_of, network_variables

PUBLIC_CHANNEL = "https://conda.anaconda.org/conda-forge"
ATTEMPTS = 3
_CHECK_SETTINGS = "Check the mirror and the proxy in your .condarc and your variables."


class Channel:
    """Messages name its host only, since the rest of its URL may hold credentials."""

    def __init__(self, condarc: Mapping[str, Any]) -> None:
        os.environ.update(network_variables(condarc))
        url = channel_of(condarc)
        if url == CHANNEL:
            url = PUBLIC_CHANNEL
        elif os.path.isabs(url):
            url = Path(url).as_uri()
        if not re.fullmatch(r"https?://([^/?#]*@)?([\w.-]+|\[[\w:]+\])(:\d+)?/.*|file://.*", url):
            raise FetchError("The conda mirror in your settings is not a URL.", _CHECK_SETTINGS)
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self.url = parts._replace(netloc=self.host).geturl()
        # Credentials go to this host alone, also after a redirect.
        passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
        if parts.username:
            user, password = unquote(parts.username), unquote(parts.password or "")
            root = f"{parts.scheme}://{self.host}/"
            passwords.add_password(None, root, user, password, is_authenticated=True)
        self.passwords = passwords

    def download(self, path: str, sha256: str, target: Path) -> None:
        """Save a file of the channel, or raise. Faults that may pass are retried."""
        for attempt in range(1, ATTEMPTS + 1):
            try:
                self._save(path, sha256, target)
                return
            except _PassingError:
                if attempt == ATTEMPTS:
                    raise
                time.sleep(attempt / 2)

    def _save(self, path: str, sha256: str, target: Path) -> None:
        digest = hashlib.sha256()
        with target.open("wb") as file:
            for chunk in self._read(path):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != sha256:
            raise _PassingError(
                f"{path} from {self.host or 'your mirror'} does not have the pinned SHA-256.",
                "Nothing of it was run. Try again; if it repeats, tell whoever runs your mirror.",
            )

    def _read(self, path: str) -> Iterator[bytes]:
        failed = f"Cannot download {path} from {self.host or 'your mirror'}"
        try:
            opener = urllib.request.build_opener(_BasicAuth(self.passwords))
            with opener.open(f"{self.url}/{path}", timeout=_http_timeout()) as response:
                yield from iter(lambda: response.read(1 << 20), b"")
        except urllib.error.HTTPError as error:
            raise _refusal(f"{failed}: HTTP status {error.code}.", error.code) from error
        except (ValueError, http.client.InvalidURL) as error:
            # The error's own text may quote credentials.
            raise FetchError(f"{failed}: a URL is malformed.", _CHECK_SETTINGS) from error
        except (OSError, http.client.HTTPException) as error:
            reason = error.reason if isinstance(error, urllib.error.URLError) else error
            if "CERTIFICATE_VERIFY_FAILED" in str(reason):
                hint = "Set SSL_CERT_FILE, or ssl_verify in .condarc, to your site's CA bundle."
                raise FetchError(f"{failed}: its certificate is not trusted.", hint) from error
            raise _PassingError(
                f"{failed}: {reason}.",
                "Use a node with a network (usually the login node), or set your site's proxy "
                "or mirror for conda.",
            ) from error


class _PassingError(FetchError):
    """Another attempt may succeed."""


class _BasicAuth(urllib.request.HTTPBasicAuthHandler):
    def http_error_401(self, *arguments: Any) -> None:
        """Let the status through: whatever credentials there are went with the request."""


def _refusal(message: str, status: int) -> FetchError:
    if status in (401, 403, 407):
        return FetchError(message, "Check the password or token in your conda settings.")
    if status == 429 or status >= 500:
        return _PassingError(message, "The server is busy or down. Try again later.")
    return FetchError(message, "If that is a site's mirror, ask whoever runs it for the file.")


def _http_timeout() -> int:
    seconds = os.environ.get("UV_HTTP_TIMEOUT", "")
    return int(seconds) if re.fullmatch("[1-9][0-9]{0,5}", seconds) else 120
