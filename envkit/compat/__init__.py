"""Describe the matrix and GPU models, and judge entries. Nothing here inspects the machine."""
