"""Measurements of speed and size. No test depends on them."""
