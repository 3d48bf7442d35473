"""Small programs for a framework, kept as text in `cells/`."""

from pathlib import Path

from envkit.compat.build import Build

CELLS = Path(__file__).parent / "cells"


def notebook_cells(entry: Build) -> list[Path]:
    cells = (CELLS / entry.framework.short / f"{name}.txt" for name in ("gpu", "training"))
    return [cell for cell in cells if cell.exists()]


def starter_of(entry: Build) -> tuple[str, str]:
    """A file's name, and a training to put in it. A lab's own framework gets TensorFlow's."""
    folder = CELLS / entry.framework.short
    folder = folder if folder.is_dir() else CELLS / "tf"
    file = next(filter(Path.exists, (folder / "starter.txt", folder / "training.txt")))
    name = "train.py" if folder.name == "tf" else f"train_{folder.name}.py"
    return name, file.read_text(encoding="utf-8")
