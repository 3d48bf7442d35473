"""Work out conda-forge's URL, the proxy and the CA bundle from conda's settings.

Python 3.6 and the standard library only: the launcher runs this before envkit is installed.
"""

import os
from pathlib import Path
from typing import Any, Dict, List, Mapping

CHANNEL = "conda-forge"


def condarc_files() -> List[Path]:
    """List the places that conda reads. A later file overrides an earlier one."""
    config = Path(os.environ.get("XDG_CONFIG_HOME", "").strip() or Path.home() / ".config")
    directories = [
        Path("/etc/conda"),
        Path("/var/lib/conda"),
        config / "conda",
        Path.home() / ".conda",
    ]
    files = [directory / name for directory in directories for name in (".condarc", "condarc")]
    files += [Path.home() / ".condarc", Path.home() / ".mambarc"]
    return files + [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if name in os.environ]


def channel_of(condarc: Mapping[str, Any]) -> str:
    """Return the mirror's URL, or the channel's bare name when the user has no mirror."""
    listed = os.environ.get("CONDA_CHANNELS", "").split(",") + condarc.get("channels", [])
    urls = [each.strip().rstrip("/") for each in listed]
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or condarc.get("channel_alias")
    base = condarc.get("custom_channels", {}).get(CHANNEL) or alias
    named = f"{base.rstrip('/')}/{CHANNEL}" if base else CHANNEL
    mirror: str = next((url for url in urls if url.endswith(f"/{CHANNEL}")), named)
    return os.path.expandvars(mirror)


def network_variables(condarc: Mapping[str, Any]) -> Dict[str, str]:
    """Translate the proxy and the CA bundle into the variables that HTTP clients read."""
    bundle = os.environ.get("CONDA_SSL_VERIFY") or str(condarc.get("ssl_verify", True))
    proxies = condarc.get("proxy_servers", {})
    return not_yet_set(
        {
            "SSL_CERT_FILE": bundle if os.path.isfile(bundle) else None,
            "HTTPS_PROXY": proxies.get("https"),
            "HTTP_PROXY": proxies.get("http"),
        }
    )


def not_yet_set(variables: Mapping[str, Any]) -> Dict[str, str]:
    """Drop the variables that are empty, or that the user has set in either case."""
    return {
        name: str(value)
        for name, value in variables.items()
        if value and not (os.environ.get(name) or os.environ.get(name.lower()))
    }
