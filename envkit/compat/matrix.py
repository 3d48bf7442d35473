"""Load the matrix, and look up its entries by name."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.data import shipped
from envkit.compat.entry import Entry
from envkit.compat.matrix_file import FORMAT_VERSION, MatrixFile, entries_in, read_matrix_file
from envkit.compat.platforms import ARM, X86, Platform, host_platform
from envkit.compat.versions import numbers, series
from envkit.errors import EnvkitError, UsageError, did_you_mean

SHIPPED_FILES = ("cuda.toml", "tensorflow.toml", "torch.toml", "jax.toml")


@dataclass(frozen=True)
class Matrix:
    """Hold the entries that envkit can judge and build."""

    entries: tuple[Entry, ...]
    """Grouped by framework, with the oldest release first."""

    @property
    def platform(self) -> Platform:
        return self.entries[0].platform if self.entries else X86

    @property
    def frameworks(self) -> list[Entry]:
        """List the newest entry of each framework."""
        return list({entry.framework.short: entry for entry in self.entries}.values())

    def of_framework(self, like: Entry) -> "Matrix":
        """Keep only the entries that have the same framework as `like`."""
        short = like.framework.short
        return Matrix(tuple(entry for entry in self.entries if entry.framework.short == short))

    def family(self, name: str) -> list[Entry]:
        """List the entries of a family, like `tf-gpu`, oldest first."""
        return [entry for entry in self.entries if entry.family == name]

    def candidates(self, entry_name: str) -> list[Entry]:
        """List the entries that a name can mean: one entry, or a whole family, oldest first."""
        name, version = self.parse_name(entry_name)
        found = [entry for entry in self.entries if name in (entry.series_name, entry.family)]
        if not found and self.platform == ARM:
            self._refuse_if_only_elsewhere(name)
        if not found:
            raise UsageError(
                f"There is no entry {entry_name!r}.",
                f"{self._suggestion(name, version)}`envkit matrix --all` lists them.",
            )
        if version.count(".") >= 2 and version != found[0].version:
            raise UsageError(
                f"There is no entry for exactly {version}.",
                f"Use {found[0].name}, which is {found[0].title}.",
            )
        return found

    def has(self, entry_name: str) -> bool:
        """Tell whether a name is that of one of its series or families."""
        name = self.parse_name(entry_name)[0]
        return any(name in (entry.series_name, entry.family) for entry in self.entries)

    def with_entry(self, new: Entry) -> "Matrix":
        """Put an entry in the place of its minor release's, or add it if there is none."""
        others = [entry for entry in self.entries if entry.series_name != new.series_name]
        order = [entry.framework.short for entry in (*self.frameworks, new)]
        return Matrix(_in_order([*others, new], order))

    def parse_name(self, entry_name: str) -> tuple[str, str]:
        """Normalise `TF-2.4-GPU` or `tensorflow-gpu==2.4.4`. Return the name and the version."""
        text = entry_name.lower()[:100]
        version = ""
        if found := re.search(r"[0-9]+(\.[0-9]+)+", text):
            version = found[0]
            text = text.replace(version, " ")
        words = re.findall(r"[a-z0-9]+", text)
        short_names = {
            entry.framework.title.lower(): entry.framework.short for entry in self.entries
        }
        head, *rest = [short_names.get(word, word) for word in words] or [""]
        return "-".join(filter(None, [head, series(version), *rest])), version

    def _refuse_if_only_elsewhere(self, name: str) -> None:
        """Raise if a name is that of an entry for x86-64."""
        elsewhere = [each for each in load_matrix().entries if name in (each.name, each.family)]
        if not elsewhere:
            return
        entry, ours = elsewhere[-1], self.family(elsewhere[-1].family)
        if ours:
            hint = f"There, {entry.family} goes from {ours[0].name} to {ours[-1].name}."
            raise EnvkitError(f"{entry.name} has no such build for {ARM}.", hint)
        families = dict.fromkeys(each.family for each in self.entries)
        raise EnvkitError(
            f"{entry.framework.title} has no build for GPUs on {ARM}. Its wheel there can install "
            "NVIDIA's libraries, but was compiled without CUDA.",
            f"There are {', '.join(families)}. For its GPUs, use a container of NVIDIA's.",
        )

    def _suggestion(self, name: str, version: str) -> str:
        same_release = [entry.name for entry in self.entries if entry.name.startswith(f"{name}-")]
        if version and same_release:
            return f"Did you mean {' or '.join(same_release)}? "
        names = {each for entry in self.entries for each in (entry.name, entry.family)}
        if (for_gpus := name.replace("-cpu", "-gpu")) in names:
            return f"{for_gpus} runs on a CPU too. "
        return did_you_mean(name, names)


def load_configured_matrix(
    files: Sequence[Path] | None = None, platform: Platform | None = None
) -> Matrix:
    """Load the matrix with the lab files of $ENVKIT_MATRIX, and then any others.

    The default platform is this machine's.
    """
    from_variable = filter(None, os.environ.get("ENVKIT_MATRIX", "").split(os.pathsep))
    return load_matrix([*map(Path, from_variable), *(files or [])], platform or host_platform())


def load_matrix(lab_files: Sequence[Path] = (), platform: Platform = X86) -> Matrix:
    """Load the shipped entries, then each lab file's. Of two with one name, the later wins."""
    sources = [(shipped("matrices") / name, shipped("lockfiles")) for name in SHIPPED_FILES]
    sources += [(path, path.absolute().parent / "lockfiles") for path in lab_files]
    merged = MatrixFile(version=FORMAT_VERSION)
    entries: dict[str, Entry] = {}
    for path, locks in sources:
        merged = read_matrix_file(path).merged_with(merged)
        entries |= {entry.name: entry for entry in entries_in(merged, path, locks, platform)}
    order = [framework.short for framework in merged.framework.values()]
    return Matrix(_in_order(entries.values(), order))


def _in_order(entries: Iterable[Entry], frameworks: list[str]) -> tuple[Entry, ...]:
    def sort_key(entry: Entry) -> tuple[int, tuple[int, ...]]:
        short = entry.framework.short
        position = frameworks.index(short) if short in frameworks else len(frameworks)
        return position, numbers(entry.version)[:2]

    return tuple(sorted(entries, key=sort_key))
