"""Processes, files, text and locks."""
