"""The formats, by name."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from envkit.activation.modulefile import modulefile_text
from envkit.errors import UsageError, did_you_mean
from envkit.exports.bundle import write_bundle_of
from envkit.exports.colab import notebook_text
from envkit.exports.conda import conda_lock_text, environment_text
from envkit.exports.requirements import requirements_text
from envkit.exports.subject import Subject
from envkit.system.documents import as_toml

TEXT_FORMATS: dict[str, Callable[[Subject], str]] = {
    "lock": lambda subject: as_toml(subject.whole_lock).decode(),
    "requirements": requirements_text,
    "environment": environment_text,
    "conda-lock": conda_lock_text,
    "colab": notebook_text,
    "modulefile": lambda subject: modulefile_text(subject.named),
}
FORMATS = (*TEXT_FORMATS, "bundle")
_SPELLINGS = {
    **dict.fromkeys(["envkit", "toml"], "lock"),
    **dict.fromkeys(["pip", "txt"], "requirements"),
    **dict.fromkeys(["conda", "env", "yaml", "yml"], "environment"),
    **dict.fromkeys(["ipynb", "notebook"], "colab"),
    **dict.fromkeys(["module", "tcl"], "modulefile"),
    "tar": "bundle",
}


def format_named(typed: str | None, file: Path | None) -> str:
    """Without a name, the file's own may tell."""
    if typed is None:
        suffix = file.suffix[1:].lower() if file else ""
        return (
            "conda-lock" if file and "conda-lock" in file.name else _SPELLINGS.get(suffix, "lock")
        )
    name = re.sub(r"[.-](txt|ya?ml)$", "", typed.strip().lower().replace("_", "-"))
    name = _SPELLINGS.get(name, name)
    if name not in FORMATS:
        hint = f"{did_you_mean(name, FORMATS)}The formats are {', '.join(FORMATS)}."
        raise UsageError(f"There is no format {typed!r}.", hint)
    return name


def write(form: str, subject: Subject, out: BinaryIO) -> None:
    if form == "bundle":
        write_bundle_of(subject, out)
    else:
        out.write(TEXT_FORMATS[form](subject).encode())
