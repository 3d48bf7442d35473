"""Define the lock format: every file of an environment, by name and SHA-256.

It names a host only where the user asked for another index or channel than the default.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from envkit.compat.entry import Architectures, Entry, Spec, UnusableEntryError
from envkit.compat.platforms import X86, Platform
from envkit.locks.names import name_of
from envkit.locks.relative_paths import with_absolute_paths
from envkit.registries.indexes import Index, Indexes
from envkit.system.documents import as_json, as_toml, converted, read_text, tables_in
from envkit.system.files import write_atomically

FORMAT_VERSION = 5
UNKNOWN_VERSION = "0"

Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
# These go into URLs, paths and requirement files.
Word = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+!-]*\Z")]
Channel = Annotated[str, msgspec.Meta(pattern=r"^[\w/][!-~]*\Z")]
Source = Annotated[str, msgspec.Meta(pattern=r"^(-e |\w[\w.-]* @ )[a-z+]+://[!-~]+\Z")]


class CondaPackage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Pins one conda package's file."""

    name: Word
    role: Literal["python", "cuda", "extra"]
    """What needs it. `python` packages are left out when the machine's own Python is used."""
    version: Word
    build: Word
    build_number: int
    subdir: Literal["linux-64", "linux-aarch64", "noarch"]
    file: Word
    sha256: Sha256
    size: int
    depends: tuple[str, ...]
    channel: Channel | None = None
    """As the user named it, without credentials. None is conda-forge."""
    is_noarch_python: bool = False

    @property
    def record(self) -> str:
        """Return the path of its record in a conda prefix."""
        return f"conda-meta/{self.name}-{self.version}-{self.build}.json"


class PypiFile(msgspec.Struct, frozen=True, kw_only=True):
    """Pins one wheel or source archive."""

    name: Word
    sha256: Sha256
    size: int


class PypiPackage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Pins one Python package, to files of an index or to a direct URL."""

    name: Word
    version: Word
    files: tuple[PypiFile, ...]
    """Each wheel that suits the lock's Python and glibc, or else the source archive."""
    source: Source | None = None
    """Instead of files: the commit, archive or directory that it comes from, as a requirement."""
    index: Index | None = None
    """The index that has its files, without credentials. None is the user's default index."""
    is_project: bool = False
    """Whether it is the project itself, whose own requirements were resolved in its place."""

    def __post_init__(self) -> None:
        if bool(self.files) == bool(self.source):
            raise ValueError(f"{self.name} needs either files or a source")

    @property
    def size(self) -> int:
        return max((file.size for file in self.files), default=0)

    @property
    def is_source(self) -> bool:
        """Tell whether it must be built."""
        return not self.files or not self.files[0].name.endswith(".whl")

    @property
    def is_pure_python(self) -> bool:
        """Tell whether its files are wheels for every platform."""
        return all(file.name.endswith("-any.whl") for file in self.files)

    @property
    def pin(self) -> str:
        """Return a requirement that only this package meets."""
        return self.source or f"{self.name}=={self.version}"

    @property
    def hashed_pin(self) -> str:
        """Return the pin with its `--hash` options, as a line of a requirements file."""
        return " ".join([self.pin, *(f"--hash=sha256:{file.sha256}" for file in self.files)])


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """Holds what else `create` needs to make the same environment from an exported lock."""

    kind: Literal["conda", "venv", "target"]
    modules: tuple[str, ...]
    has_module_cuda: bool
    has_module_framework: bool
    entry: str
    """The entry as JSON, for a matrix that lacks it. TOML has no null."""

    def __post_init__(self) -> None:
        try:
            _ = self.decoded_entry
        except msgspec.MsgspecError as error:
            raise ValueError(f"its entry is damaged ({error})") from error

    @property
    def decoded_entry(self) -> Entry:
        return msgspec.json.decode(self.entry, type=Entry)


class CondaRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds what a user asks of conda's channels, beyond the entry."""

    specs: tuple[Spec, ...] = ()
    channels: tuple[Channel, ...] = ()
    """In order of priority. conda-forge comes last, unless it is among them."""


NO_CONDA_REQUEST = CondaRequest()
_NO_INDEXES = Indexes()


class Lock(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Lists the exact packages of an environment. Its fields and their order are hashed."""

    version: int
    entry: str
    python: str
    inputs: str
    """A digest of what the matrix asked for, which tells whether the lock is current."""
    requested: tuple[str, ...] = ()
    conda: tuple[CondaPackage, ...]
    pypi: tuple[PypiPackage, ...]
    build_tools: tuple[PypiPackage, ...] = ()
    """What builds the source archives. Not installed."""
    origin: Origin | None = None
    indexes: Indexes = _NO_INDEXES
    """Where `requested` is looked for when it is resolved again."""
    conda_requested: CondaRequest = NO_CONDA_REQUEST
    compiles_for: Architectures | None = None
    """With --build-tools: the GPUs that extensions get code for."""
    platform: Platform = X86

    @property
    def download_bytes(self) -> int:
        return sum(each.size for each in self.conda) + sum(each.size for each in self.pypi)

    @property
    def digest(self) -> str:
        return digest_of(self)


def by_index(packages: Iterable[PypiPackage]) -> dict[Index | None, list[PypiPackage]]:
    """Group packages by the index that they come from."""
    groups: dict[Index | None, list[PypiPackage]] = {}
    for package in packages:
        groups.setdefault(package.index, []).append(package)
    return groups


def with_oldest_version(lock: Lock) -> Lock:
    """Give a lock the oldest format version that holds it, for older envkits' sake."""
    # msgspec leaves a field out only if it holds the very object that is its default.
    lock = msgspec.structs.replace(
        lock,
        indexes=lock.indexes or _NO_INDEXES,
        platform=X86 if lock.platform == X86 else lock.platform,
        conda_requested=lock.conda_requested if lock.conda_requested.specs else NO_CONDA_REQUEST,
    )
    if lock.platform != X86:
        return msgspec.structs.replace(lock, version=5)
    if (
        lock.indexes
        or lock.compiles_for is not None
        or any(package.index or package.is_project for package in lock.pypi)
        or any(package.role == "extra" or package.channel for package in lock.conda)
    ):
        return msgspec.structs.replace(lock, version=4)
    has_sources = any(package.source for package in lock.pypi)
    return msgspec.structs.replace(lock, version=2 if has_sources else 1)


def inputs_digest(entry: Entry) -> str:
    """Hash the facts of an entry that its lock is resolved from."""
    pins = [(pin.requirement, pin.install) for pin in entry.pins]
    stack = None
    if entry.stack:
        stack = (entry.stack.conda + entry.stack.conda_alone, entry.stack.wheels)
    facts = [entry.package, entry.version, entry.python, entry.glibc, entry.as_of, pins, stack]
    platform = None if entry.platform == X86 else entry.platform
    return digest_of([*facts, *filter(None, [entry.local_version, entry.conda_build, platform])])


def lock_path(entry: Entry) -> Path:
    """Return where an entry's lock is kept, beside its matrix file.

    A derived entry has its minor release's, which is not current for it.
    """
    name = "lock" if entry.platform == X86 else entry.platform
    return Path(entry.locks) / entry.series_name / f"{name}.toml"


def read_lock(path: Path) -> Lock:
    """Read and validate a lock file."""
    return parse_lock(read_text(path), path)


def parse_lock(text: str, path: Path) -> Lock:
    """Parse and validate a lock's text. Its relative paths start at the directory of `path`."""
    tables = tables_in(text, path, newest=FORMAT_VERSION)
    return converted(with_absolute_paths(tables, path), Lock, path)


def write_lock(path: Path, lock: Lock) -> None:
    """Write a lock file atomically."""
    write_atomically(path, as_toml(lock))


def stored_lock(entry: Entry) -> Lock | None:
    """Read an entry's lock, current or not. Return None if it has none."""
    path = lock_path(entry)
    return read_lock(path) if path.exists() else None


def current_lock(entry: Entry) -> Lock | None:
    """Read an entry's lock, unless the entry has changed since it was resolved."""
    lock = stored_lock(entry)
    return lock if lock and lock.inputs == inputs_digest(entry) else None


def is_current(lock: Lock, entry: Entry, python: str) -> bool:
    """Tell whether a lock was resolved for an entry as it now is, and for a Python."""
    return (lock.inputs, lock.python) == (inputs_digest(entry), python)


def without_cuda(lock: Lock, entry: Entry, kept_wheels: Sequence[str]) -> Lock:
    """Remove CUDA's packages from a lock, for an environment that takes CUDA from modules."""
    cuda_wheels = entry.stack.wheels if entry.stack else ()
    dropped = {name_of(wheel) for wheel in cuda_wheels if wheel not in kept_wheels}
    return msgspec.structs.replace(
        lock,
        conda=tuple(package for package in lock.conda if package.role != "cuda"),
        pypi=tuple(package for package in lock.pypi if package.name not in dropped),
    )


def require_installable(entry: Entry) -> None:
    """Raise if no registry serves an entry's CUDA."""
    if entry.stack and not entry.is_installable:
        raise UnusableEntryError(
            entry,
            f"{entry.name} needs CUDA {entry.stack.cuda} and cuDNN {entry.stack.cudnn} from a "
            "site's CUDA modules: no registry serves them.",
            "If your site has them, create it with --cuda modules.",
        )


def digest_of(value: object) -> str:
    """Return a short hash of a value's JSON form."""
    return hashlib.sha256(as_json(value)).hexdigest()[:16]
