"""Decide what `create` will build. Nothing here writes or downloads."""
