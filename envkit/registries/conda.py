"""Ask the conda worker to solve or install."""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial

from envkit.registries.settings import CondaSettings, conda_settings
from envkit.registries.workspace import Workspace, concurrent_downloads, http_timeout
from envkit.system import process
from envkit.system.flock import lacks_flock
from envkit.system.probe import Event, event_reader

# rattler retries a request, but not a download that breaks off half-way.
_BROKEN_OFF = re.compile(r"error reading a body|stalled")
RETRIES = 2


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
    whole = {
        **request,
        "cache": cache,
        "patience": http_timeout(),
        "downloads": concurrent_downloads(),
    }
    request_file.write_text(json.dumps(whole), encoding="utf-8")
    variables = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # The address may hold a password, so it goes in neither a file nor the command line.
        "ENVKIT_CHANNEL": settings.channel,
    }
    attempt = partial(
        process.run,
        [sys.executable, "-P", "-m", "envkit.registries.conda_worker", request_file],
        env=workspace.variables()
        | dict(settings.variables if network is None else network)
        | variables,
        cwd=workspace.temporary,
        take_line=event_reader(on_event),
        skip_flock=lacks_flock(workspace.temporary),
    )
    for _ in range(RETRIES if request["action"] == "install" else 0):
        outcome = attempt()
        if not outcome.status or not _BROKEN_OFF.search(outcome.output):
            return outcome
    return attempt()
