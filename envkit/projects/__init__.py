"""A project's own files: reading them, and fitting what they ask for to an entry."""
