"""Run a maintainer's command: python -m maintenance COMMAND"""

import argparse
import sys
from pathlib import Path

from envkit.compat.data import shipped
from envkit.errors import EnvkitError
from maintenance import arm, image_tools, package_facts, page, releases, uploads, verify

TABLES = {
    "packages": package_facts.write_tables,
    "releases": releases.write_table,
    "uploads": uploads.write_table,
    "tools": image_tools.write_table,
}


def main() -> int:
    """Run the command, rewrite docs/matrix.md, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m maintenance")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, task, default in (
        ("verify", "build entries, and record the results", "all without a current pass"),
        ("rehearse", "run verified entries' GPU code on the stand-in again", "all GPU entries"),
    ):
        command = commands.add_parser(name, help=task)
        command.add_argument("entries", nargs="*", help=f"the entries to build; default: {default}")
        command.add_argument(
            "--work", type=Path, required=True, help="the directory to build in, with 15 GB free"
        )
    command = commands.add_parser("arm", help="read the facts of entries' wheels for Arm")
    command.add_argument("entries", nargs="+", help="GPU entries")
    command.add_argument("--work", type=Path, required=True, help="a directory for the wheels")
    commands.add_parser("page", help="write docs/matrix.md")
    commands.add_parser("packages", help="write the tables of requirements and conda's names")
    commands.add_parser("releases", help="add newly published releases to the table of releases")
    commands.add_parser("uploads", help="renew the dates of common packages' releases")
    commands.add_parser("tools", help="lock the programs that make and mount images")
    arguments = parser.parse_args()
    if shipped("matrices").resolve().parent != page.PAGE.parent.parent:
        parser.error("envkit must be this checkout's: pip install -e .")
    passed = True
    try:
        if arguments.command in TABLES:
            TABLES[arguments.command]()
        elif arguments.command == "arm":
            arm.print_lines(arguments.entries, arguments.work)
        elif arguments.command == "verify":
            passed = verify.verify(arguments.entries, arguments.work)
        elif arguments.command == "rehearse":
            passed = verify.rehearse_again(arguments.entries, arguments.work)
    except EnvkitError as error:
        print(error.message, error.hint, file=sys.stderr)
        return error.exit_status
    page.PAGE.write_text(page.render(), encoding="utf-8")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
