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

# Under a long path, installers start Python through the shell.
_SHEBANG = re.compile(rb"\A#!(.*python.*|/bin/sh\n'''exec' .*python.*\n' ''')")
_INSTALLER_FILES = ("INSTALLER", "RECORD", "REQUESTED", "direct_url.json")


def repack(record_file: Path, root: Path, directory: Path) -> PypiFile:
    """Pack the files that a package's RECORD lists into a wheel in `directory`.

    `root` is the environment. Files that an installer generates are omitted.
    """
    dist_info, site_packages = record_file.parent, record_file.parent.parent
    distribution = PathDistribution(dist_info)
    wheel = directory / f"{dist_info.stem}-{_wheel_tag(distribution)}.whl"
    entry_points = {
        each.name for each in distribution.entry_points if each.group.endswith("_scripts")
    }
    directory.mkdir(parents=True, exist_ok=True)
    rows = [f"{dist_info.name}/RECORD,,"]
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files_listed_in(record_file):
            path = Path(os.path.normpath(site_packages / file))
            is_script = path.parent == root / "bin"
            is_generated = path.suffix == ".pyc" or (
                path.parent == dist_info and path.name.startswith((*_INSTALLER_FILES, "uv_"))
            )
            if is_generated or (is_script and path.name in entry_points):
                continue
            content, name = path.read_bytes(), file
            if is_script:
                name = f"{dist_info.stem}.data/scripts/{path.name}"
                content = _SHEBANG.sub(b"#!python", content)
            elif not path.is_relative_to(site_packages):
                name = f"{dist_info.stem}.data/data/{path.relative_to(root)}"
            archive.writestr(
                zipfile.ZipInfo.from_file(path, name, strict_timestamps=False), content
            )
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.append(f'"{name}",sha256={digest},{len(content)}')
        archive.writestr(f"{dist_info.name}/RECORD", "\n".join([*rows, ""]))
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return PypiFile(name=wheel.name, sha256=digest, size=wheel.stat().st_size)


def _wheel_tag(distribution: PathDistribution) -> str:
    """Compress the tags in the WHEEL file into the form that a wheel's file name has."""
    lines = (distribution.read_text("WHEEL") or "").splitlines()
    tags = [tag for line in lines if line.startswith("Tag: ") for tag in parse_tag(line[5:])]
    return "-".join(
        ".".join(sorted({getattr(tag, part) for tag in tags}))
        for part in ("interpreter", "abi", "platform")
    )
