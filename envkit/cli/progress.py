"""Show progress: as bars on a terminal, and as plain lines in a log."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from envkit.cli import output
from envkit.progress import Progress, size_text

if TYPE_CHECKING:
    import rich.progress

LOG_EVERY_SECONDS = 20


class Lines:
    """Reports progress as lines of text."""

    def __init__(self) -> None:
        self._last_line: dict[str, float] = {}

    def say(self, text: str) -> None:
        output.note(text)

    def warn(self, text: str) -> None:
        output.warn(text)

    def transfer(self, name: str, done: int, total: int) -> None:
        if name not in self._last_line:
            self.say(f"Installing {name} ({size_text(total) if total else 'no download'})")
        elif done >= total:
            self.say(f"Installed {name}")
        elif time.monotonic() - self._last_line[name] > LOG_EVERY_SECONDS:
            self.say(f"  {name}: {size_text(done)} of {size_text(total)}")
        else:
            return
        self._last_line[name] = time.monotonic()


class Bars(Lines):
    """Draws downloads as bars, which stop for each message so that the two never tangle."""

    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._guard = threading.RLock()

    def say(self, text: str) -> None:
        with self._guard:
            self.stop()
            super().say(text)

    def warn(self, text: str) -> None:
        with self._guard:
            self.stop()
            super().warn(text)

    def transfer(self, name: str, done: int, total: int) -> None:
        with self._guard:
            bars = self._bars = self._bars or _start_bars()
            known = [task.id for task in bars.tasks if task.description == name]
            bars.update(known[0] if known else bars.add_task(name), completed=done, total=total)

    def stop(self) -> None:
        if self._bars:
            self._bars.stop()
        self._bars = None


def _start_bars() -> "rich.progress.Progress":
    from rich import console, progress

    bars = progress.Progress(
        progress.SpinnerColumn("line"),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=28),
        progress.DownloadColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
    )
    bars.start()
    return bars


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield the kind of progress that suits standard error."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield Lines()
        return
    bars = Bars()
    try:
        yield bars
    finally:
        bars.stop()


@contextlib.contextmanager
def status_line(hint: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a status: redrawn on a terminal, and logged when it changes."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from rich import console, text

        started = time.monotonic()

        def redraw(status: str) -> None:
            minutes, seconds = divmod(int(time.monotonic() - started), 60)
            line.update(text.Text(f"{status} [{minutes}:{seconds:02}; {hint}]"))

        with console.Console(stderr=True).status("", spinner="line") as line:
            yield redraw
    else:
        yield functools.lru_cache(maxsize=1)(output.note)
