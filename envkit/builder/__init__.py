"""Resolve, install and check one build of an environment."""
