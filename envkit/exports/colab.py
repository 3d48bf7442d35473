"""Write a notebook for Google Colab, which has its own Python, frameworks and CUDA."""

import json
from pathlib import Path

from packaging.requirements import Requirement

from envkit.compat.packages import bounds_of, ecosystem_of
from envkit.exports.context import ExportContext
from envkit.exports.examples import CELLS, notebook_cells
from envkit.locks.names import name_of
from envkit.system.text import fill_template


def notebook_text(context: ExportContext) -> str:
    """Format a notebook that installs the user's packages and runs a short training."""
    entry = context.record.entry
    held = sorted({*entry.framework.distributions, *ecosystem_of(entry).fragile})
    packages = "".join(f"\n    {line}" for line in _package_lines(context, held))
    if packages:
        packages += "\n"
    introduction = (
        f"# {context.record.name}\n\nOn the cluster this project has {entry.title} on Python "
        f"{context.record.python}. Colab has its own, so the other packages are installed in "
        "whichever versions fit those. The cluster's are noted beside them."
    )
    cells = [
        {"cell_type": "markdown", "id": "about", "metadata": {}, "source": introduction},
        _code_cell(CELLS / "install.txt", packages=packages, held=repr(held)),
        *map(_code_cell, (CELLS / "drive.txt", *notebook_cells(entry))),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"accelerator": "GPU", "colab": {"provenance": []}, "kernelspec": kernel}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}
    return json.dumps(notebook, indent=1) + "\n"


def _package_lines(context: ExportContext, held: list[str]) -> list[str]:
    """Format the items of the notebook's `PACKAGES`, without what Colab provides."""
    entry = context.record.entry
    provided = {*held, *map(name_of, bounds_of(entry))}
    locked = {package.name: package for package in context.lock.pypi}
    lines = []
    for requirement in context.lock.requested:
        package = locked.get(name_of(requirement))
        source = (package.source if package else requirement) or ""
        if "://" in source and "file://" not in source:
            lines.append(f"{source!r},")
        elif package and not source and package.name not in provided:
            extras = ",".join(sorted(Requirement(requirement).extras))
            name = f"{package.name}[{extras}]" if extras else package.name
            lines.append(f"{name!r},  # {package.version}")
    return list(dict.fromkeys(lines))


def _code_cell(file: Path, **fields: str) -> dict[str, object]:
    name, source = file.stem, fill_template(file, fields).strip()
    empty: dict[str, object] = {"execution_count": None, "outputs": []}
    return {"cell_type": "code", "id": name, "metadata": {"tags": [name]}, "source": source} | empty
