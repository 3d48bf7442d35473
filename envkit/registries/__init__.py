"""Reach PyPI and conda-forge through uv and rattler."""
