"""List the export formats, and choose one by name."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from envkit.activation.modulefile import modulefile_text
from envkit.errors import UsageError, did_you_mean
from envkit.exports.bundle import export_bundle
from envkit.exports.colab import notebook_text
from envkit.exports.conda import conda_lock_text, environment_text
from envkit.exports.context import ExportContext
from envkit.exports.lock import lock_text
from envkit.exports.requirements import requirements_text

TEXT_FORMATS: dict[str, Callable[[ExportContext], str]] = {
    "lock": lock_text,
    "requirements": requirements_text,
    "environment": environment_text,
    "conda-lock": conda_lock_text,
    "colab": notebook_text,
    "modulefile": lambda context: modulefile_text(context.named_record),
}
BUNDLE = "bundle"
FORMATS = (*TEXT_FORMATS, BUNDLE)
_ALIASES = {
    **dict.fromkeys(["envkit", "toml"], "lock"),
    **dict.fromkeys(["pip", "txt"], "requirements"),
    **dict.fromkeys(["conda", "env", "yaml", "yml"], "environment"),
    **dict.fromkeys(["ipynb", "notebook"], "colab"),
    **dict.fromkeys(["module", "tcl"], "modulefile"),
    "tar": BUNDLE,
}


def parse_format(requested: str | None, file: Path | None) -> str:
    """Return the name of the requested format, or else infer it from the output file's name."""
    if requested is None:
        return _format_of_file(file)
    name = re.sub(r"[.-](txt|ya?ml)$", "", requested.strip().lower().replace("_", "-"))
    name = _ALIASES.get(name, name)
    if name not in FORMATS:
        hint = f"{did_you_mean(name, FORMATS)}The formats are {', '.join(FORMATS)}."
        raise UsageError(f"There is no format {requested!r}.", hint)
    return name


def _format_of_file(file: Path | None) -> str:
    if file is None:
        return "lock"
    if "conda-lock" in file.name:
        return "conda-lock"
    return _ALIASES.get(file.suffix[1:].lower(), "lock")


def write_export(format_name: str, context: ExportContext, out: BinaryIO) -> None:
    """Write the environment to an open file in one of `FORMATS`."""
    if format_name == BUNDLE:
        export_bundle(context, out)
    else:
        out.write(TEXT_FORMATS[format_name](context).encode())
