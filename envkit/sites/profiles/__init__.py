"""The shipped site profiles. docs/sites.md describes the keys."""
