"""Fetch a Python for envkit, on a machine whose own is too old to run it.

These modules keep to Python 3.6 and the standard library. `lab script` embeds them in its script.
"""


class FetchError(Exception):
    """A failure to report without a traceback."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(f"error: {message}\n{hint}")
