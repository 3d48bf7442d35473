"""The entry point."""

import os
import sys


def main() -> None:
    # A `target` environment or a module puts another Python's packages ahead of envkit's own.
    foreign = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    active = os.environ.get("ENVKIT_ACTIVE")
    sys.path[:] = sorted((each for each in sys.path if each != active), key=foreign.__contains__)

    from envkit.cli.app import run

    run()


if __name__ == "__main__":
    main()
