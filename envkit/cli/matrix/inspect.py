"""Define `envkit matrix inspect`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from envkit.cli import options, output
from envkit.cli.schemas.matrix import InspectDocument


def inspect(
    wheel: Annotated[Path, typer.Argument(metavar="WHEEL", help="A TensorFlow wheel for Linux.")],
    as_json: options.Json = False,
) -> None:
    """Read a wheel's facts, and draft its table for a matrix file."""
    from envkit.binaries.draft import draft_release
    from envkit.binaries.tensorflow import read_wheel

    facts = read_wheel(wheel)
    if as_json:
        output.print_json(msgspec.convert(facts, InspectDocument, from_attributes=True))
    else:
        typer.echo(draft_release(facts, wheel))
