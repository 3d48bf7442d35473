"""Measure envkit's speed and size. No test depends on these programs."""
