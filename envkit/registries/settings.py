"""Tell uv and rattler where packages come from, by the user's pip, uv and conda settings."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from envkit.errors import UsageError
from envkit.registries import condarc
from envkit.registries.condarc import CHANNEL as CHANNEL
from envkit.registries.credentials import without_credentials
from envkit.registries.indexes import Index
from envkit.registries.pip_conf import pip_settings
from envkit.registries.settings_files import as_url, is_on, read_each
from envkit.registries.uv_toml import UvSettings, uv_settings
from envkit.sites.profile import Mirrors
from envkit.sites.recognition import known_site
from envkit.system.yaml_text import load_yaml

# uv has no variable for --no-index, but takes a missing directory for an index of nothing.
NO_INDEX = "file:///envkit-no-index"
# The rest of uv's variables would change what gets installed, or where.
_UV_NETWORK = re.compile(
    r"UV_(HTTP_.*|KEYRING_PROVIDER|CREDENTIALS_DIR|OFFLINE|CONCURRENT_.*|SYSTEM_CERTS)"
    r"|SSL_CLIENT_CERT"
)
_SYSTEM_BUNDLES = (
    Path("/etc/ssl/certs/ca-certificates.crt"),
    Path("/etc/pki/tls/certs/ca-bundle.crt"),
    Path("/etc/ssl/ca-bundle.pem"),
)


@dataclass(frozen=True)
class CondaSettings:
    """Says where conda's channels are, and which variables it takes to reach them."""

    channel: str = field(repr=False)
    """conda-forge's URL, or the bare name when the user has no mirror."""
    variables: dict[str, str] = field(repr=False)
    merged: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The settings of all of conda's files and variables."""

    def url_of(self, channel: str) -> str:
        """Locate a channel, given its name, URL or path. Of a multichannel, locate the first."""
        return self.urls_of(channel)[0]

    def urls_of(self, channel: str) -> list[str]:
        """Locate each channel that a name stands for, with the credentials from the settings."""
        if channel == CHANNEL:
            return [self.channel]
        return condarc.channel_urls(self.merged, channel)


def site_mirrors() -> Mirrors:
    """Return the mirrors of the site's profile, which rank below the user's own settings."""
    site = known_site()
    return site.mirrors if site else Mirrors()


def sources_text() -> str:
    """Say where Python packages and conda's come from, without credentials."""
    indexes = ", ".join(each.url for each in _default_source(uv_settings(), pip_settings()))
    return without_credentials(f"{indexes or 'PyPI'} and {conda_settings().channel}")


def conda_settings() -> CondaSettings:
    """Read conda's settings, from all of its files and variables."""
    mirror = site_mirrors().conda
    of_site = [condarc.source_of({"channel_alias": as_url(mirror)}, "")] if mirror else []
    merged = condarc.merge([*of_site, *read_each(condarc.condarc_files(), _parse_condarc)])
    with _reading_certificates("conda"):
        variables = condarc.network_variables(merged)
    return CondaSettings(condarc.channel_urls(merged)[0], variables, merged)


def _parse_condarc(text: str, path: Path) -> condarc.Source:
    return condarc.source_of(msgspec.convert(load_yaml(text, path) or {}, dict[Any, Any]), text)


def uv_variables() -> dict[str, str]:
    """Return the variables that show uv the default index and the network, and nothing else.

    pip's settings fill in what uv's do not say.
    """
    uv, pip = uv_settings(), pip_settings()
    source = _default_source(uv, pip)
    variables = index_variables(source) if source else {}
    return variables | _network_variables(uv, pip) | {"UV_NO_CONFIG": "1"}


def index_variables(source: Sequence[Index]) -> dict[str, str]:
    """Return the variables that make one index, or some wheelhouses, uv's only source."""
    simple = [each.url for each in source if not each.is_flat]
    # The variable is split at commas.
    links = [each.url.replace(",", "%2C") for each in source if each.is_flat]
    variables = {"UV_DEFAULT_INDEX": simple[0] if simple else NO_INDEX}
    if links:
        variables["UV_FIND_LINKS"] = ",".join(links)
    return variables


def site_indexes() -> list[Index]:
    """List the extra indexes and then the wheelhouses in uv's settings, in uv's order."""
    uv = uv_settings()
    if uv.no_index:
        # Its wheelhouses are the default source then, and its indexes are off.
        return []
    return [each for each in dict.fromkeys(uv.extras + uv.find_links) if each != uv.default]


def index_urls() -> list[str]:
    """List every URL in the settings that may hold credentials for a package index."""
    uv = uv_settings()
    # Of two logins for a host, `with_credentials` takes the later one.
    return [*reversed(uv.urls), *(each.url for each in _default_source(uv, pip_settings()))]


def _default_source(uv: UvSettings, pip: Mapping[str, str]) -> list[Index]:
    """Find the index or the wheelhouses that stand in for PyPI, if any do."""
    if uv.default and not uv.no_index:
        return [uv.default]
    if not (uv.no_index or is_on(pip.get("no-index"))):
        url = pip.get("index-url", site_mirrors().pypi)
        return [] if url is None else [Index(as_url(url))]
    of_pip = [Index(as_url(each), is_flat=True) for each in pip.get("find-links", "").split()]
    wheelhouses = (uv.find_links or of_pip) if uv.no_index else (of_pip or uv.find_links)
    if not wheelhouses:
        tool = "uv" if uv.no_index else "pip"
        raise UsageError(
            f"Your {tool} settings have no-index but no find-links, so no package can be found.",
            "Set find-links to a directory of wheels, or turn no-index off.",
        )
    return wheelhouses


def _network_variables(uv: UvSettings, pip: Mapping[str, str]) -> dict[str, str]:
    hosts = [*os.environ.get("UV_INSECURE_HOST", "").split(), *uv.insecure_hosts]
    hosts += pip.get("trusted-host", "").split()
    client = pip.get("client-cert")
    # uv cannot import pip's other provider.
    keyring = "subprocess" if pip.get("keyring-provider") == "subprocess" else None
    translated = {
        "UV_INSECURE_HOST": " ".join(hosts),
        "UV_SYSTEM_CERTS": "1",
        "UV_KEYRING_PROVIDER": uv.keyring_provider or keyring,
        "UV_OFFLINE": "1" if uv.offline else None,
        "SSL_CLIENT_CERT": client and os.path.abspath(os.path.expanduser(client)),
    }
    variables = {name: value for name, value in translated.items() if value}
    with _reading_certificates("pip"):
        # pip trusts the system's certificates beside its own.
        variables |= condarc.certificate_variables({"cert": pip.get("cert")}, _SYSTEM_BUNDLES)
    for scheme in ("http", "https"):
        of_pip = condarc.proxy_variables(scheme, pip.get("proxy", ""))
        if "proxy" in pip and not any(map(os.environ.get, of_pip)):
            variables |= of_pip
    for scheme, proxy in uv.proxies.items():
        variables |= condarc.proxy_variables(scheme, proxy)
    own = {name: value for name, value in os.environ.items() if _UV_NETWORK.fullmatch(name)}
    return variables | {name: value for name, value in own.items() if value}


@contextmanager
def _reading_certificates(tool: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(
            f"In your {tool} settings, {error}.",
            "Set it to your site's CA bundle or to a directory of certificates, or remove it.",
        ) from error
