"""Word the numbers in the doctor's findings."""


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, like `1 day` or `3 days`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
