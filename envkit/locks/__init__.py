"""Define the lock and bundle formats, and resolve requirements into locks."""
