"""Run whole commands. A workflow returns data, and `cli` renders it."""
