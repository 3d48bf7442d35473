"""The entry point."""

import os
import sys


def main() -> None:
    # A `target` environment or a module puts another Python's packages ahead of envkit's own.
    foreign = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    active = [os.environ.get(name) for name in ("ENVKIT_ACTIVE", "ENVKIT_SHARED")]
    sys.path[:] = sorted((p for p in sys.path if p not in active), key=foreign.__contains__)

    from envkit.cli.app import run

    run()


if __name__ == "__main__":
    main()
