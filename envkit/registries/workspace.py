"""Give uv and rattler their directories and variables, and explain their failures."""

import os
import re
import signal
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.registries.credentials import without_credentials
from envkit.registries.indexes import Index
from envkit.sites.recognition import known_site
from envkit.system.caps import FEW_HEAPS, caps_advice, thread_cap
from envkit.system.process import THREADS_PER_WORKER, Outcome, worker_count

# The default of both uv and rattler.
MAX_DOWNLOADS = 50
# uv and rattler tell the cause of a failure only in their output.
_CAPPED = re.compile(
    r"memory allocation of \d+ bytes failed|cannot allocate memory|MemoryError|can't spawn worker"
    r"|failed to (spawn|create) thread|can't start new thread|resource temporarily unavailable",
    re.I,
)
_ADVICE = (
    (
        r"no space left|quota exceeded",
        "The disk or your quota is full. Free some space, or choose another --prefix.",
    ),
    (
        r"(hash|checksum|sha256).{0,40}(mismatch|not match)|hashes don't match",
        "A file does not have the SHA-256 in the lock. Try again; if it repeats, tell whoever "
        "runs your package mirror.",
    ),
    (
        r"certificate|unknownissuer",
        "The registry's certificate is not trusted. Set SSL_CERT_FILE to your site's CA bundle.",
    ),
    (
        r"\b40[13]\b.{0,3}(unauthorized|forbidden)|authentication failed|could not read username"
        r"|permission denied \(publickey|host key verification",
        "The server wants a login. Check the password or token in your settings, or your SSH key.",
    ),
    (
        r"\b(429|50[0234])\b.{0,3}(too many|internal|bad gate|service|gateway)",
        "The registry is busy or down. Try again later; finished downloads are kept.",
    ),
    (
        r"\b404\b.{0,3}not found",
        "The registry does not have that file. If it is a site's mirror, tell whoever runs it.",
    ),
    (
        r"could not resolve host|dns error|"
        r"error sending request|connection (refused|reset)|timed out|unreachable",
        "The registry cannot be reached. Use a node with a network (usually the login node), "
        "or set your site's proxy or mirror for pip and conda. If it is one that a project's file "
        "names, --no-file-indexes does without it.",
    ),
)


@dataclass(frozen=True)
class Workspace:
    """Holds where and how the installers run during one build."""

    cache: Path
    temporary: Path
    libraries: tuple[str, ...] = ()
    """Directories that the environment's Python needs on the loader's path."""
    interpreter: str = sys.executable
    """Reads the metadata of source archives, many of which run only on a Python of their time."""
    credential_urls: tuple[str, ...] = ()
    """URLs with the credentials that a project's file gave."""
    offline: Path | None = None
    """An unpacked bundle, which then is the only source of packages."""
    index: Index | None = None
    """The one index that uv sees, in place of the default."""
    glibc: str | None = None
    """The oldest glibc that packages must run on, if it is known to be above the entry's floor."""
    build_variables: Mapping[str, str] = field(default_factory=dict)
    """What a source package's build needs, such as the framework and the compilers."""

    def variables(self) -> dict[str, str]:
        """Return the user's variables, less those that point an installer elsewhere."""
        leaking = ("PYTHON", "UV_", "PIP_", "VIRTUAL_ENV", "CONDA_PREFIX", "ENVKIT_ACTIVE")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(leaking)}
        site = known_site()
        kept = (site.variables if site else {}) | kept
        threads = str(max(2, worker_count()))
        if self.libraries:
            directories = [*self.libraries, *filter(None, [kept.get("LD_LIBRARY_PATH")])]
            kept["LD_LIBRARY_PATH"] = os.pathsep.join(directories)
        return (
            kept
            | FEW_HEAPS
            | {
                "TMPDIR": str(self.temporary),
                "XDG_CACHE_HOME": str(self.cache),
                "PYTHONNOUSERSITE": "1",
                "GIT_TERMINAL_PROMPT": "0",
                # For a source archive whose build imports NumPy.
                "OPENBLAS_NUM_THREADS": threads,
                "RAYON_NUM_THREADS": threads,
                "TOKIO_WORKER_THREADS": threads,
            }
            | dict(self.build_variables)
        )


def http_timeout() -> int:
    """Return the seconds after which a download that gets no byte is tried again."""
    setting = os.environ.get("UV_HTTP_TIMEOUT", "")
    return int(setting) if re.fullmatch("[1-9][0-9]{0,5}", setting) else 120


def concurrent_downloads() -> int:
    """Return how many files to fetch at once. Each takes a thread or two to unpack."""
    cap = thread_cap()
    return min(MAX_DOWNLOADS, max(2, 2 * cap // THREADS_PER_WORKER)) if cap else MAX_DOWNLOADS


def known_advice(outcome: Outcome) -> str | None:
    """Return what to do about an installer's failure, if its cause is a known one."""
    # A cgroup's cap on memory kills without a word.
    is_killed = outcome.status == -signal.SIGKILL and not outcome.timed_out
    if is_killed or _CAPPED.search(outcome.output):
        return caps_advice()
    found = (text for pattern, text in _ADVICE if re.search(pattern, outcome.output, re.I))
    return next(found, None)


def failure(message: str, outcome: Outcome, hint: str) -> EnvkitError:
    """Make the error for a failed installer. `hint` is used if the cause is not a known one."""
    detail = without_credentials(outcome.tail(20)) or f"The installer {outcome.ending}."
    return EnvkitError(message, known_advice(outcome) or hint, detail)
