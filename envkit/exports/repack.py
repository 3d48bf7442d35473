"""Make a wheel of an installed package."""

import base64
import hashlib
import os
import re
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.tags import parse_tag

from envkit.envs.wheel_records import files_listed_in
from envkit.locks.lock import PypiFile

_INSTALLERS_OWN = ("INSTALLER", "RECORD", "REQUESTED", "direct_url.json")


def repack(listing: Path, root: Path, directory: Path) -> PypiFile:
    about, site_packages = listing.parent, listing.parent.parent
    distribution = PathDistribution(about)
    lines = (distribution.read_text("WHEEL") or "").splitlines()
    tags = [tag for line in lines if line.startswith("Tag: ") for tag in parse_tag(line[5:])]
    parts = [
        sorted({getattr(tag, part) for tag in tags}) for part in ("interpreter", "abi", "platform")
    ]
    wheel = directory / f"{about.stem}-{'-'.join(map('.'.join, parts))}.whl"
    generated = {
        entry.name for entry in distribution.entry_points if entry.group.endswith("_scripts")
    }
    directory.mkdir(parents=True, exist_ok=True)
    rows = [f"{about.name}/RECORD,,"]
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files_listed_in(listing):
            path = Path(os.path.normpath(site_packages / file))
            is_script = path.parent == root / "bin"
            is_made = path.suffix == ".pyc" or (
                path.parent == about and path.name.startswith((*_INSTALLERS_OWN, "uv_"))
            )
            if is_made or (is_script and path.name in generated):
                continue
            content, name = path.read_bytes(), file
            if is_script:
                name = f"{about.stem}.data/scripts/{path.name}"
                content = re.sub(rb"\A#!.*python.*", b"#!python", content)
            elif not path.is_relative_to(site_packages):
                name = f"{about.stem}.data/data/{path.relative_to(root)}"
            archive.writestr(
                zipfile.ZipInfo.from_file(path, name, strict_timestamps=False), content
            )
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.append(f'"{name}",sha256={digest},{len(content)}')
        archive.writestr(f"{about.name}/RECORD", "\n".join([*rows, ""]))
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return PypiFile(name=wheel.name, sha256=digest, size=wheel.stat().st_size)
