"""Work on many files side by side, where each call waits for a file server.

On a local disk, threads would only contend for the interpreter.
"""

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from envkit.system import process
from envkit.system.caps import keep_few_heaps, thread_cap
from envkit.system.files import remove_tree

MAX_IN_FLIGHT = 16
# A local disk answers in microseconds, and a server in hundreds of them.
SLOW_SECONDS = 100e-6
MIN_FOR_THREADS = 32
FILES_IN_A_SHARE = 200

Item = TypeVar("Item")
Result = TypeVar("Result")


def calls_in_flight(directory: Path) -> int:
    """Return how many calls to make at once, by how long a directory's storage takes to answer."""
    for _ in range(5):
        started = time.perf_counter()
        # No cache knows this name.
        os.path.lexists(directory / os.urandom(8).hex())
        if time.perf_counter() - started < SLOW_SECONDS:
            return 1
    cap = thread_cap()
    return min(MAX_IN_FLIGHT, max(1, cap // 8)) if cap else MAX_IN_FLIGHT


def for_each(
    call: Callable[[Item], Result], items: Sequence[Item], directory: Path
) -> list[Result]:
    """Call a function on things below a directory, and return the results in their order."""
    count = calls_in_flight(directory) if len(items) >= MIN_FOR_THREADS else 1
    if count == 1:
        return list(map(call, items))
    has_ended = threading.Event()

    def work(share: Sequence[Item]) -> list[Result]:
        results = []
        for item in itertools.takewhile(lambda _: not has_ended.is_set(), share):
            process.stop_if_cancelled()
            results.append(call(item))
        return results

    # Neighbours stay with one thread, as changes within one directory take turns.
    size = min(FILES_IN_A_SHARE, math.ceil(len(items) / count))
    shares = [items[start : start + size] for start in range(0, len(items), size)]
    keep_few_heaps()
    with ThreadPoolExecutor(count) as pool:
        try:
            return [result for results in pool.map(work, shares) for result in results]
        finally:
            has_ended.set()


def list_tree(directory: Path, but: str = "") -> list[os.DirEntry[str]]:
    """List what `files.walk` yields, parents first, reading each level's directories at once."""

    def read(path: str) -> list[os.DirEntry[str]]:
        with os.scandir(path) as listing:
            return [entry for entry in listing if entry.name != but]

    entries: list[os.DirEntry[str]] = []
    level = [str(directory)]
    while level:
        found = [entry for listed in for_each(read, level, directory) for entry in listed]
        level = [entry.path for entry in found if entry.is_dir(follow_symlinks=False)]
        entries += found
    return entries


def remove_large_tree(directory: Path) -> None:
    """Delete a directory of many files, if it exists."""
    if directory.is_dir() and not directory.is_symlink() and calls_in_flight(directory) > 1:
        # Whatever is left, such as a read-only directory, is for `remove_tree`.
        with contextlib.suppress(OSError):
            files = [
                each for each in list_tree(directory) if not each.is_dir(follow_symlinks=False)
            ]
            for_each(os.unlink, files, directory)
    remove_tree(directory)
