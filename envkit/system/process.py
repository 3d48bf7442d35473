"""Run other programs. All of envkit does so through this module."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.system.caps import caps_advice, keep_few_heaps, thread_cap
from envkit.system.flock import skip_flock_in_this_thread

KEPT_LINES = 400
# Login nodes show a hundred cores and cap each user's threads.
MAX_WORKERS = 8
# uv and rattler run side by side, and each starts several threads for a worker.
THREADS_PER_WORKER = 32
_cancelled = threading.Event()


@dataclass(frozen=True)
class Outcome:
    """Describes how a program ended."""

    status: int
    output: str
    """The last lines of standard output and standard error together."""
    timed_out: bool = False

    @property
    def ending(self) -> str:
        """Say how it ended, in words that follow the program's name."""
        if self.timed_out:
            return "ran out of time"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def tail(self, lines: int) -> str:
        """Return the last lines of output that are not blank."""
        return "\n".join([line for line in self.output.splitlines() if line.strip()][-lines:])


def worker_count() -> int:
    """Return how many things to do at once, given the cores and the cap on threads."""
    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    if cap := thread_cap():
        workers = min(workers, max(1, cap // THREADS_PER_WORKER))
    return workers


@contextlib.contextmanager
def _explaining_caps() -> Iterator[None]:
    """Turn the kernel's refusal of one more process or thread into an error that says why."""
    try:
        yield
    except (BlockingIOError, RuntimeError) as error:
        # Python has no exception class for a refused thread.
        if isinstance(error, RuntimeError) and "start new thread" not in str(error):
            raise
        raise EnvkitError("Cannot start another process or thread.", caps_advice()) from error


@_explaining_caps()
def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    take_line: Callable[[str], bool] = lambda line: False,
    kept_lines: int | None = KEPT_LINES,
    skip_flock: bool = False,
) -> Outcome:
    """Run a program to its end, and kill whatever it leaves running.

    Lines for which `take_line` is true stay out of the output. With `skip_flock`, the program's
    calls of `flock` do nothing and succeed.
    """
    kept: deque[str] = deque(maxlen=kept_lines)

    def start(watch: Callable[[int], None]) -> subprocess.Popen[str]:
        if skip_flock:
            skip_flock_in_this_thread()
        child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        watch(child.pid)
        return child

    def read(child: subprocess.Popen[str]) -> None:
        assert child.stdout
        with child.stdout:
            for line in child.stdout:
                if not take_line(line):
                    kept.append(line)

    with _watchdog() as watch:
        if skip_flock:
            # The child inherits the filter from this thread, and the rest of envkit has none.
            with ThreadPoolExecutor(1) as thread:
                child = thread.submit(start, watch).result()
        else:
            child = start(watch)
        reader = threading.Thread(target=read, args=[child], daemon=True)
        try:
            reader.start()
            finished = _wait(child, reader, timeout)
        finally:
            _kill_group(child)
    reader.join(10)
    status = -signal.SIGKILL if child.returncode is None else child.returncode
    return Outcome(status, "".join(kept), timed_out=not finished)


def ask(
    command: Sequence[str | Path], timeout: float, env: Mapping[str, str] | None = None
) -> Outcome:
    """Run a program for all of its output. One that is not installed fails, as in a shell."""
    if not shutil.which(command[0]):
        return Outcome(127, f"{command[0]} is not installed here, or not on your PATH.")
    return run(command, env=env, timeout=timeout, kept_lines=None)


def attach(command: Sequence[str | Path]) -> int:
    """Run a program on envkit's own terminal, and return its exit status as a shell would."""
    with subprocess.Popen(command) as child:
        # The terminal sends Ctrl-C to the program itself. Other signals are passed on.
        signal.signal(signal.SIGINT, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: child.send_signal(number))
    return 128 - child.returncode if child.returncode < 0 else child.returncode


def detach(command: Sequence[str | Path]) -> int:
    """Start a program that outlives envkit, and return its process id."""
    null = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=null, stdout=null, stderr=null, start_new_session=True
    ).pid


@_explaining_caps()
def run_in_parallel(tasks: Sequence[Callable[[], object]]) -> None:
    """Run tasks in threads. The first failure, or Ctrl-C, stops the others' programs."""
    keep_few_heaps()
    try:
        with ThreadPoolExecutor(len(tasks)) as pool:
            try:
                pending = {pool.submit(task) for task in tasks}
                while pending:
                    # A signal that the kernel gives to another thread does not end this wait.
                    done, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                _cancelled.set()
                raise
    finally:
        # A task may have tasks of its own.
        if threading.current_thread() is threading.main_thread():
            _cancelled.clear()


def stop_if_cancelled() -> None:
    """Raise in a task of `run_in_parallel`, once another has failed or Ctrl-C was pressed."""
    if _cancelled.is_set():
        raise InterruptedError


@contextlib.contextmanager
def in_background(task: Callable[[], object] | None) -> Iterator[None]:
    """Run a short task in a thread during the block, and wait for it however the block ends."""
    keep_few_heaps()
    with ThreadPoolExecutor(1) as pool:
        with _explaining_caps():
            future = pool.submit(task) if task else None
        yield
    if future:
        future.result()


def _wait(child: subprocess.Popen[str], reader: threading.Thread, timeout: float | None) -> bool:
    """Wait for a child to end. Return False if it ran out of time."""
    started = time.monotonic()
    while child.poll() is None:
        stop_if_cancelled()
        if timeout is not None and time.monotonic() - started > timeout:
            return False
        if reader.is_alive():
            reader.join(0.1)
        else:
            time.sleep(0.002)
    return True


def _kill_group(child: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    # A process stuck in a GPU driver or on a dead mount outlives even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(10)


@contextlib.contextmanager
def _watchdog() -> Iterator[Callable[[int], None]]:
    """Yield a function that names a process group, which is killed if envkit dies in the block.

    After `kill -9`, no installer may go on writing into a build that a rerun is deleting. A shell
    waits on a pipe, which the kernel closes however envkit ends. PR_SET_PDEATHSIG would take code
    between fork and exec, which is unsafe with threads, and would spare the child's own children.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r group || exit; read -r _; kill -s KILL -- "-$group"'],
        env={},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as shell:

        def watch(group: int) -> None:
            assert shell.stdin
            shell.stdin.write(b"%d\n" % group)

        yield watch
        shell.kill()
