"""A notebook for Google Colab, which brings its own Python, frameworks and CUDA."""

import json
from pathlib import Path

from packaging.requirements import Requirement

from envkit.compat.packages import bounds_of, ecosystem_of
from envkit.exports.examples import CELLS, notebook_cells
from envkit.exports.subject import Subject
from envkit.locks.requests import name_of
from envkit.system.text import filled


def notebook_text(subject: Subject) -> str:
    entry = subject.record.entry
    held = sorted({*entry.framework.distributions, *ecosystem_of(entry).fragile})
    packages = "".join(f"\n    {line}" for line in _packages(subject, held))
    about = (
        f"# {subject.record.name}\n\nOn the cluster this project has {entry.title} on Python "
        f"{subject.record.python}. Colab has its own, so the other packages are installed in "
        "whichever versions fit those. The cluster's are noted beside them."
    )
    cells = [
        {"cell_type": "markdown", "id": "about", "metadata": {}, "source": about},
        _code(CELLS / "install.txt", packages=packages + "\n" * bool(packages), held=repr(held)),
        *map(_code, (CELLS / "drive.txt", *notebook_cells(entry))),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"accelerator": "GPU", "colab": {"provenance": []}, "kernelspec": kernel}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}
    return json.dumps(notebook, indent=1) + "\n"


def _packages(subject: Subject, held: list[str]) -> list[str]:
    entry = subject.record.entry
    colabs = {*held, *map(name_of, bounds_of(entry))}
    locked = {package.name: package for package in subject.lock.pypi}
    lines = []
    for requirement in subject.lock.requested:
        package = locked.get(name_of(requirement))
        source = (package.source if package else requirement) or ""
        if "://" in source and "file://" not in source:
            lines.append(f"{source!r},")
        elif package and not source and package.name not in colabs:
            extras = ",".join(sorted(Requirement(requirement).extras))
            lines.append(f"{package.name + f'[{extras}]' * bool(extras)!r},  # {package.version}")
    return list(dict.fromkeys(lines))


def _code(file: Path, **fields: str) -> dict[str, object]:
    name, source = file.stem, filled(file, fields).strip()
    empty: dict[str, object] = {"execution_count": None, "outputs": []}
    return {"cell_type": "code", "id": name, "metadata": {"tags": [name]}, "source": source} | empty
