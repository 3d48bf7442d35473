"""Renew contract.json and stored.tar.xz by running a released commit."""

import argparse
import json
import re
import tempfile
from pathlib import Path

from release import scenes, stored
from release.contract import CONTRACT, commands_of
from release.installation import Installation, git, running_site, write_site


def renew(commit, write):
    with tempfile.TemporaryDirectory(prefix="envkit-release-") as temporary:
        root = Path(temporary).resolve()
        # A shared environment must be within the group's reach.
        root.chmod(0o755)
        installation = Installation(root / "tool")
        installation.install_release(commit)
        write_site(root)
        with running_site(root, installation.command) as site:
            write(site, commit)


def write_contract(site, commit):
    scenes.lock_entry(site)
    contract = {
        "commit": commit,
        "commands": commands_of(site.account("reader")),
        "scenes": {name: scenes.record(site, name) for name in scenes.SCENES},
    }
    # One line for each option, so that a renewal's diff can be read.
    text = re.sub(
        r'\{\s+"takes_value"[^{}]+\}|\[\s+"[^][{}]+\]',
        lambda match: json.dumps(json.loads(match[0])),
        json.dumps(contract, indent=1),
    )
    CONTRACT.write_text(f"{text}\n")


def write_snapshot(site, _):
    stored.store_everything(site)
    stored.write_snapshot(site.root)


def main():
    parser = argparse.ArgumentParser(prog="python -m release", description=__doc__)
    parser.add_argument("commit")
    found = git("rev-parse", "--verify", f"{parser.parse_args().commit}^{{commit}}")
    if found.returncode:
        parser.error("git has no such commit")
    for write in (write_snapshot, write_contract):
        renew(found.stdout.decode().strip(), write)


main()
