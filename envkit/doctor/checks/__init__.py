"""Hold the doctor's checks, one module each.

A module's `check` yields findings from a `CheckContext`, and is listed in `examine.py`.
"""
