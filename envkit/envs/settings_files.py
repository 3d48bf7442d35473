"""Tell the Dask settings that envkit writes into a build from an edited copy."""

import re
from pathlib import Path

from envkit.system.outputs import OutputKind, obstacle_to_replacing

HEADING = "# Written by envkit. `envkit dask` writes it anew.\n"
SETTINGS = OutputKind("Rename it.", start=re.escape(HEADING).encode())


def is_as_written(path: Path) -> bool:
    """Tell whether a settings file is envkit's, and has not been edited."""
    return obstacle_to_replacing(path, SETTINGS) is None
