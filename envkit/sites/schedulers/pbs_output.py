"""Parse the blocks of attributes that `qstat -f` and `pbsnodes` print.

Their JSON is not used, as it is invalid for some values in many releases.
"""

import re

Attributes = dict[str, str]
_HEADING = re.compile(r"(?:(?:Job Id|Queue|Server): )?([^\s:]+)")
_ATTRIBUTE = re.compile(r" +([\w.-]+) = (.*)")


def read_blocks(output: str) -> dict[str, Attributes]:
    """Map the name of each job, queue, server or node to its attributes."""
    blocks: dict[str, Attributes] = {}
    current: Attributes = {}
    # A tab starts the rest of a value that was too long for its line.
    for line in output.replace("\n\t", "").splitlines():
        if heading := _HEADING.fullmatch(line):
            current = blocks.setdefault(heading[1], {})
        elif attribute := _ATTRIBUTE.fullmatch(line):
            current.setdefault(attribute[1], attribute[2].strip())
    return {name: attributes for name, attributes in blocks.items() if attributes}


def number_in(attributes: Attributes, name: str) -> int | None:
    """Return an attribute that is a whole number, or None."""
    text = attributes.get(name, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


def seconds_in(attributes: Attributes, name: str) -> int | None:
    """Return an attribute that is a duration, or None."""
    clock = re.fullmatch(r"([0-9]+):([0-9]+):([0-9]+)", attributes.get(name, ""))
    return (int(clock[1]) * 60 + int(clock[2])) * 60 + int(clock[3]) if clock else None
