"""Small programs for a framework, kept as text in `cells/`."""

from pathlib import Path

from envkit.compat.entry import Entry

CELLS = Path(__file__).parent / "cells"


def notebook_cells(entry: Entry) -> list[Path]:
    cells = (CELLS / entry.framework.short / f"{name}.txt" for name in ("gpu", "training"))
    return [cell for cell in cells if cell.exists()]


def starter_of(entry: Entry) -> tuple[str, str]:
    """A file's name, and a training to put in it. A lab's own framework gets TensorFlow's."""
    directory = CELLS / entry.framework.short
    directory = directory if directory.is_dir() else CELLS / "tf"
    file = next(filter(Path.exists, (directory / "starter.txt", directory / "training.txt")))
    name = "train.py" if directory.name == "tf" else f"train_{directory.name}.py"
    return name, file.read_text(encoding="utf-8")
