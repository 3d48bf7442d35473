"""Ask the conda worker to solve or install."""

import json
import os
import sys
from collections.abc import Callable, Mapping

from envkit.registries.settings import CondaSettings, conda_settings
from envkit.registries.workspace import Workspace
from envkit.system import process
from envkit.system.probe import Event, event_reader


def run_conda(
    workspace: Workspace,
    request: Mapping[str, object],
    on_event: Callable[[Event], object],
    network: Mapping[str, str] | None = None,
) -> process.Outcome:
    """`network` replaces the proxy and certificates of conda's settings."""
    settings = conda_settings()
    if workspace.offline:
        settings = CondaSettings((workspace.offline / "conda").as_uri(), {})
    request_file = workspace.temporary / "conda-request.json"
    cache = str(workspace.cache / "conda")
    request_file.write_text(json.dumps({**request, "cache": cache}), encoding="utf-8")
    variables = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # The address may hold a password, so it goes in neither a file nor the command line.
        "ENVKIT_CHANNEL": settings.channel,
    }
    return process.run(
        [sys.executable, "-P", "-m", "envkit.registries.conda_worker", request_file],
        env=workspace.variables()
        | dict(settings.variables if network is None else network)
        | variables,
        cwd=workspace.temporary,
        take_line=event_reader(on_event),
    )
