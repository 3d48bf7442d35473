"""Start the command line."""

import gc
import os
import sys


def main() -> None:
    """Run envkit, with its own packages ahead of any active environment's."""
    # Most commands end before a collection could free anything.
    gc.set_threshold(100_000)
    # A `target` environment or a module puts another Python's packages ahead of envkit's own.
    foreign = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    active = [os.environ.get(name) for name in ("ENVKIT_ACTIVE", "ENVKIT_BUILD", "ENVKIT_SHARED")]
    sys.path[:] = sorted((p for p in sys.path if p not in active), key=foreign.__contains__)

    try:
        from envkit.cli.app import run

        run()
    except KeyboardInterrupt:
        # While it was starting or ending, when nothing was under way.
        sys.exit(130)


if __name__ == "__main__":
    main()
