"""Find the example programs for a framework, which are kept as text in `cells/`."""

from pathlib import Path

from envkit.compat.entry import Entry

CELLS = Path(__file__).parent / "cells"


def notebook_cells(entry: Entry) -> list[Path]:
    """List the files of the notebook cells for the entry's framework."""
    cells = (CELLS / entry.framework.short / f"{name}.txt" for name in ("gpu", "training"))
    return [cell for cell in cells if cell.exists()]


def starter_of(entry: Entry) -> tuple[str, str]:
    """Return the file name and the source of a first training script.

    A lab's own framework gets TensorFlow's.
    """
    directory = CELLS / entry.framework.short
    if not directory.is_dir():
        directory = CELLS / "tf"
    file = directory / "starter.txt"
    if not file.exists():
        file = directory / "training.txt"
    name = "train.py" if directory.name == "tf" else f"train_{directory.name}.py"
    return name, file.read_text(encoding="utf-8")
