"""Ask the conda worker to solve, download or install."""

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
MAX_RETRIES = 2


def run_conda(
    workspace: Workspace,
    request: Mapping[str, object],
    on_event: Callable[[Event], object],
    network: Mapping[str, str] | None = None,
) -> process.Outcome:
    """Run one request in the worker, and pass each of its events to `on_event`.

    `network` replaces the proxy and certificate variables from conda's settings.
    """
    settings = conda_settings()
    if workspace.offline:
        settings = CondaSettings((workspace.offline / "conda").as_uri(), {})
    request_file = workspace.temporary / "conda-request.json"
    cache = str(workspace.cache / "conda")
    full_request = {
        **request,
        "cache": cache,
        "http_timeout": http_timeout(),
        "downloads": concurrent_downloads(),
    }
    request_file.write_text(json.dumps(full_request), encoding="utf-8")
    variables = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # The URL may hold a password, so it goes in neither a file nor the command line.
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
    retries = MAX_RETRIES if request["action"] == "install" else 0
    for _ in range(retries):
        outcome = attempt()
        if not outcome.status or not _BROKEN_OFF.search(outcome.output):
            return outcome
    return attempt()
