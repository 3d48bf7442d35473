"""Run programs, write files atomically, read documents, and exclude other processes."""
