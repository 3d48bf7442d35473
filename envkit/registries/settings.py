"""Read from the user's pip, uv and conda settings where packages come from."""

import configparser
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from envkit.errors import UsageError
from envkit.registries.condarc import CHANNEL as CHANNEL
from envkit.registries.condarc import channel_of, condarc_files, network_variables, not_yet_set
from envkit.registries.credentials import without_credentials
from envkit.system.inputs import read_text
from envkit.system.toml_text import parse_toml
from envkit.system.yaml_text import load_yaml

# The rest of uv's variables would change what gets installed, or where.
_UV_NETWORK = re.compile(
    r"UV_(INDEX.*|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|HTTP_.*|INSECURE_HOST|KEYRING_PROVIDER"
    r"|CONFIG_FILE|NO_CONFIG|OFFLINE|CONCURRENT_.*|SYSTEM_CERTS)"
)


class Condarc(msgspec.Struct):
    """Holds the keys of a .condarc that envkit uses."""

    channels: list[str] = []
    channel_alias: str | None = None
    custom_channels: dict[str, str] = {}
    proxy_servers: dict[str, str | None] = {}
    ssl_verify: bool | str = True


@dataclass(frozen=True)
class CondaSettings:
    """Says where conda-forge is, and which variables it takes to reach it."""

    channel: str
    """A URL, or the bare name when the user has no mirror."""
    variables: dict[str, str]


def uv_variables() -> dict[str, str]:
    """Return uv's network variables, with pip's settings filling in what uv is not told."""
    pip = _pip_settings()
    translated = {
        "UV_DEFAULT_INDEX": None if _uv_has_index() else pip.get("index-url"),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_SYSTEM_CERTS": "1",
        "SSL_CERT_FILE": pip.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "HTTPS_PROXY": pip.get("proxy"),
        "HTTP_PROXY": pip.get("proxy"),
    }
    own = {name: value for name, value in os.environ.items() if _UV_NETWORK.fullmatch(name)}
    return not_yet_set(translated) | own


def conda_settings() -> CondaSettings:
    """Read conda's settings, from all of its files and variables."""
    merged: dict[str, Any] = {}
    for settings in _read_each(condarc_files(), _parse_condarc):
        merged |= settings
    return CondaSettings(channel_of(merged), network_variables(merged))


def _parse_condarc(text: str, path: Path) -> dict[str, Any]:
    """Validate and return the keys that envkit uses."""
    given = msgspec.convert(load_yaml(text, path) or {}, dict[str, Any])
    used = {key: given[key] for key in Condarc.__struct_fields__ if given.get(key) is not None}
    msgspec.convert(used, Condarc)
    return used


def index_urls() -> list[str]:
    """List the text of every setting that may hold credentials for a package index."""
    return [*uv_variables().values(), *_read_each(_uv_files(), lambda text, _: text)]


def _pip_settings() -> dict[str, str]:
    """Merge pip's settings in its order: system files, the user's, PIP_CONFIG_FILE, variables."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    system = platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    files = [*(Path(directory) / "pip.conf" for directory in system), Path("/etc/pip.conf")]
    if chosen and os.path.exists(chosen):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    else:
        files += [Path.home() / ".pip/pip.conf", platformdirs.user_config_path("pip") / "pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for _ in _read_each(files, lambda text, _: parser.read_string(text)):
        pass
    sections = {name.lower(): dict(parser[name]) for name in parser.sections()}
    variables = {
        name.removeprefix("PIP_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("PIP_")
    }
    merged = (sections.get("global", {}), sections.get("install", {}), variables)
    return {key.replace("_", "-"): value for part in merged for key, value in part.items() if value}


def _uv_has_index() -> bool:
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return True
    return any(
        "index-url" in config
        or "index-url" in config.get("pip", {})
        or any(index.get("default") for index in config.get("index", []))
        for config in _read_each(_uv_files(), parse_toml)
    )


def _uv_files() -> list[Path]:
    chosen = os.environ.get("UV_CONFIG_FILE")
    usual = [
        platformdirs.site_config_path("uv"),
        Path("/etc/uv"),
        platformdirs.user_config_path("uv"),
    ]
    return [Path(chosen)] if chosen else [directory / "uv.toml" for directory in usual]


def _read_each(paths: Iterable[Path], parse: Callable[[str, Path], Any]) -> Iterator[Any]:
    for path in filter(os.path.isfile, paths):
        try:
            yield parse(read_text(path), path)
        except UsageError as error:
            # Without the line itself, which may hold a password.
            raise UsageError(error.message, error.hint) from error
        except (ValueError, msgspec.ValidationError, configparser.Error) as error:
            raise UsageError(
                f"Cannot read the package settings in {path}.",
                "Correct the file, or move it aside.",
                without_credentials(str(error)),
            ) from error
