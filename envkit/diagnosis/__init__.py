"""Describe faults, their causes and their fixes, for the doctor and for `explain`."""
