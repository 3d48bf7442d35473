"""All entries, and finding one by the name that a person typed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.data import shipped
from envkit.compat.entry import Entry
from envkit.compat.matrix_file import FORMAT_VERSION, MatrixFile, entries_in, read_matrix_file
from envkit.compat.versions import numbers, series
from envkit.errors import UsageError, did_you_mean

SHIPPED_FILES = ("cuda.toml", "tensorflow.toml", "torch.toml", "jax.toml")


@dataclass(frozen=True)
class Matrix:
    entries: tuple[Entry, ...]
    """Framework by framework, and oldest release first."""

    @property
    def frameworks(self) -> list[Entry]:
        """The newest entry of each."""
        return list({entry.framework.short: entry for entry in self.entries}.values())

    def of_framework(self, like: Entry) -> "Matrix":
        return Matrix(tuple(b for b in self.entries if b.framework.short == like.framework.short))

    def family(self, name: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.family == name]

    def candidates(self, typed: str) -> list[Entry]:
        """The one entry that a name means, or all those that `tf-gpu` chooses among."""
        name, version = self._spelling(typed)
        found = [entry for entry in self.entries if name in (entry.name, entry.family)]
        if not found:
            raise UsageError(
                f"There is no entry {typed!r}.",
                f"{self._suggestion(name, version)}`envkit matrix` lists them all.",
            )
        if version.count(".") == 2 and version != found[0].version:
            raise UsageError(
                f"There is no entry for exactly {version}.",
                f"Use {found[0].name}, which is {found[0].title}.",
            )
        return found

    def _spelling(self, typed: str) -> tuple[str, str]:
        """An entry's name from forms like `TF-2.4-GPU`, `tf2.4_gpu` or `tensorflow-gpu==2.4.4`."""
        text = typed.lower()[:100]
        version = found[0] if (found := re.search(r"[0-9]+(\.[0-9]+)+", text)) else ""
        words = re.findall(r"[a-z0-9]+", text.replace(version, " ") if version else text)
        shorts = {b.framework.title.lower(): b.framework.short for b in self.entries}
        head, *rest = [shorts.get(word, word) for word in words] or [""]
        return "-".join(filter(None, [head, series(version), *rest])), version

    def _suggestion(self, name: str, version: str) -> str:
        same_release = [b.name for b in self.entries if b.name.startswith(f"{name}-")]
        if version and same_release:
            return f"Did you mean {' or '.join(same_release)}? "
        names = {each for b in self.entries for each in (b.name, b.family)}
        if (for_gpus := name.replace("-cpu", "-gpu")) in names:
            return f"{for_gpus} runs on a CPU too. "
        return did_you_mean(name, names)


def load_matrix(lab_files: Sequence[Path] = ()) -> Matrix:
    """The shipped entries, then each lab file's. A later entry replaces one of the same name."""
    sources = [(shipped("matrices") / name, shipped("lockfiles")) for name in SHIPPED_FILES]
    sources += [(path, path.absolute().parent / "lockfiles") for path in lab_files]
    known = MatrixFile(version=FORMAT_VERSION)
    entries: dict[str, Entry] = {}
    for path, locks in sources:
        known = read_matrix_file(path).over(known)
        entries |= {entry.name: entry for entry in entries_in(known, path, locks)}
    order = [framework.short for framework in known.framework.values()]

    def place(entry: Entry) -> tuple[int, tuple[int, ...]]:
        short = entry.framework.short
        return order.index(short) if short in order else len(order), numbers(entry.version)[:2]

    return Matrix(tuple(sorted(entries.values(), key=place)))
