"""Describe this Python: its packages, and the parts of the standard library that it lacks."""

import importlib
import json
import os
import platform
import re
import site
import sys
import sysconfig

NEEDED = ("bz2", "ctypes", "lzma", "sqlite3", "ssl", "venv", "zlib")


def is_missing(module: str) -> bool:
    """Tell whether a module fails to import."""
    try:
        importlib.import_module(module)
    except ImportError:
        return True
    return False


def report(event: str, **fields: object) -> None:
    """Print an event for envkit to read."""
    print("@envkit " + json.dumps(dict(fields, event=event)))


def installer_of(dist_info: str) -> str:
    """Name the tool that installed a package, or return an empty string."""
    try:
        with open(os.path.join(dist_info, "INSTALLER"), errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def report_packages() -> None:
    """Report the installed packages by directory name: Python 3.6 has no importlib.metadata."""
    for directory in filter(os.path.isdir, map(os.path.abspath, sys.path)):
        for name in [os.path.basename(directory), *sorted(os.listdir(directory))]:
            match = re.match(r"([^-]+)-([0-9][^-]*?)(-py.*)?\.(dist-info|egg-info|egg)$", name)
            if match:
                facts = {"name": match.group(1), "version": match.group(2), "folder": directory}
                report("package", installer=installer_of(os.path.join(directory, name)), **facts)


def main() -> None:
    """Report the packages, and then the interpreter."""
    # First, as importing distutils may put setuptools' private copies on the path.
    report_packages()
    # Debian packages distutils apart, and old frameworks import it.
    needed = NEEDED + (("distutils.util",) if sys.version_info[:2] < (3, 10) else ())
    check_modules = json.loads(sys.argv[1]).get("missing")
    is_special = any(map(sysconfig.get_config_var, ("Py_GIL_DISABLED", "Py_DEBUG")))
    report(
        "python",
        version=platform.python_version(),
        program=os.path.realpath("/proc/self/exe"),
        prefix=sys.prefix,
        base=getattr(sys, "real_prefix", sys.base_prefix),
        user_site=site.USER_SITE if site.ENABLE_USER_SITE else None,
        standard=platform.python_implementation() == "CPython" and not is_special,
        missing=[module for module in needed if check_modules and is_missing(module)],
    )


if __name__ == "__main__":
    main()
