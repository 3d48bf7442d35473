"""All entries, and finding one by the name that a person typed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.compat.build import Build
from envkit.compat.data import shipped
from envkit.compat.matrix_file import FORMAT_VERSION, MatrixFile, builds_of, read_matrix_file
from envkit.compat.versions import numbers, series
from envkit.errors import UsageError, did_you_mean

SHIPPED_FILES = ("cuda.toml", "tensorflow.toml", "torch.toml", "jax.toml")


@dataclass(frozen=True)
class Matrix:
    builds: tuple[Build, ...]
    """Framework by framework, and oldest release first."""

    @property
    def frameworks(self) -> list[Build]:
        """The newest entry of each."""
        return list({build.framework.short: build for build in self.builds}.values())

    def of_framework(self, like: Build) -> "Matrix":
        return Matrix(tuple(b for b in self.builds if b.framework.short == like.framework.short))

    def family(self, name: str) -> list[Build]:
        return [build for build in self.builds if build.family == name]

    def candidates(self, typed: str) -> list[Build]:
        """The one entry that a name means, or all those that `tf-gpu` chooses among."""
        name, version = self._spelling(typed)
        found = [build for build in self.builds if name in (build.name, build.family)]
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
        shorts = {b.framework.title.lower(): b.framework.short for b in self.builds}
        head, *rest = [shorts.get(word, word) for word in words] or [""]
        return "-".join(filter(None, [head, series(version), *rest])), version

    def _suggestion(self, name: str, version: str) -> str:
        same_release = [b.name for b in self.builds if b.name.startswith(f"{name}-")]
        if version and same_release:
            return f"Did you mean {' or '.join(same_release)}? "
        names = {each for b in self.builds for each in (b.name, b.family)}
        if (for_gpus := name.replace("-cpu", "-gpu")) in names:
            return f"{for_gpus} runs on a CPU too. "
        return did_you_mean(name, names)


def load_matrix(lab_files: Sequence[Path] = ()) -> Matrix:
    """The shipped entries, then each lab file's. A later entry replaces one of the same name."""
    sources = [(shipped("matrices") / name, shipped("lockfiles")) for name in SHIPPED_FILES]
    sources += [(path, path.absolute().parent / "lockfiles") for path in lab_files]
    known = MatrixFile(version=FORMAT_VERSION)
    builds: dict[str, Build] = {}
    for path, locks in sources:
        known = read_matrix_file(path).over(known)
        builds |= {build.name: build for build in builds_of(known, path, locks)}
    order = [framework.short for framework in known.framework.values()]

    def place(build: Build) -> tuple[int, tuple[int, ...]]:
        short = build.framework.short
        return order.index(short) if short in order else len(order), numbers(build.version)[:2]

    return Matrix(tuple(sorted(builds.values(), key=place)))
