"""Run a script from `envkit/probes` in another Python, and collect what it reports."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkit.system import process

PROBES = Path(__file__).parent.parent / "probes"
MARKER = "@envkit "

Event = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """Holds a probe's events, including those from before a crash or a hang."""

    events: list[Event]
    outcome: process.Outcome

    def all(self, kind: str) -> list[Event]:
        """List the events of one kind."""
        return [event for event in self.events if event["event"] == kind]

    def first(self, kind: str) -> Event | None:
        """Return the first event of one kind, if there is any."""
        return next(iter(self.all(kind)), None)


ProbeRunner = Callable[[str, Mapping[str, object], float], Report]
"""Takes a script, a request and a time limit."""


def run_probe(
    python: Sequence[str | Path],
    script: str | Path,
    request: Mapping[str, object],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Report:
    """Run a probe and collect its events. `python` is the command that starts the interpreter."""
    events: list[Event] = []
    outcome = process.run(
        [*python, PROBES / script, json.dumps(request)],
        env=env,
        cwd=cwd,
        timeout=timeout,
        take_line=event_reader(events.append),
    )
    return Report(events, outcome)


def event_reader(on_event: Callable[[Event], object]) -> Callable[[str], bool]:
    """Return a `take_line` that picks events out of whatever else a program prints."""

    def take_line(line: str) -> bool:
        _, marker, text = line.partition(MARKER)
        if not marker:
            return False
        try:
            event, _ = json.JSONDecoder().raw_decode(text)
        except ValueError:
            return False
        on_event(event)
        return True

    return take_line
