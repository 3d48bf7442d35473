"""Have a release store what users store, and keep a snapshot of it for checkouts without git."""

import base64
import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

from labs import MINIMAL, onboard
from support import need

from release.installation import extract

SNAPSHOT = Path(__file__).with_name("stored.tar.xz")
NAME = "tiny-1.0-gpu"
BASHRC = "alias l=ls\n"
# In the snapshot, these stand for the site's folder and for the Python that venvs are built on.
ROOT, PYTHON_HOME = "/@root@", "/@python@"


def store_everything(site):
    """Fill the site's accounts, and note in `told.json` what this envkit says of them."""
    owner, maintainer, member, newcomer = map(
        site.account, ("owner", "maintainer", "member", "newcomer")
    )
    owner.envkit("lock", "tiny-gpu")

    (owner.home / ".keras").mkdir()
    (owner.home / ".keras/weights.h5").write_text("mine")
    owner.envkit("create", NAME, "--kind", "venv", "--with", "middle<2", "--with", "pure")
    owner.envkit("keras", "link")
    owner.envkit("export", "-o", "exported.lock")
    owner.envkit("export", "-o", "bundle.tar")
    job = ("job", NAME, "--site", "slurm", "--", "pure-tool")
    (owner.home / "job.sh").write_text(owner.envkit(*job).stdout)

    shared = ("--name", "vision", "--shared", "--with", "middle<2")
    maintainer.envkit("create", NAME, "--kind", "target", *shared)
    member.envkit("adopt", maintainer.environment("vision"))
    member.envkit("add", "vision", "addon")

    # Locked at 1.0 and then loosened, so that only the lab's lock keeps 2.0 out.
    lab = newcomer.folder / "envkit.toml"
    for requirement in ("middle<2", "middle"):
        lab.write_text(MINIMAL.replace("middle", requirement))
        maintainer.envkit("lab", "lock", lab)
    (newcomer.home / ".bashrc").write_text(BASHRC)
    onboard(newcomer, lab)

    told = {each.folder.name: each.json("info") for each in (owner, maintainer, member, newcomer)}
    (site.root / "users/told.json").write_text(json.dumps(told, indent=2))


def write_snapshot(root):
    """Pack the site, less package caches and bytecode, which hold paths in binary form."""
    told = json.loads((root / "users/told.json").read_text())["owner"]
    paths = [
        path
        for name in ("matrix", "registry/simple", "registry/conda-forge", "users")
        for path in (root / name, *sorted((root / name).rglob("*")))
        if "__pycache__" not in path.parts and "/envkit/cache/" not in str(path)
    ]
    python_home = Path(told["interpreter"]).parent
    places = {str(root): ROOT, f"{python_home}/python": f"{PYTHON_HOME}/python"}
    places[f"home = {python_home}\n"] = f"home = {PYTHON_HOME}\n"
    relocate(paths, places)
    with tarfile.open(SNAPSHOT, "w:xz") as archive:
        for path in paths:
            member = archive.gettarinfo(path, str(path.relative_to(root)))
            member.uid = member.gid = member.mtime = 0
            member.uname = member.gname = ""
            archive.addfile(member, io.BytesIO(path.read_bytes()) if member.isreg() else None)


def restore_snapshot(root):
    with tarfile.open(SNAPSHOT) as archive:
        python = json.load(archive.extractfile("users/told.json"))["owner"]["python"]
        extract(archive, root)
        paths = [root / name for name in archive.getnames()]
    interpreter = need(f"python{python}", f"/usr/bin:{os.environ['PATH']}")
    relocate(paths, {ROOT: str(root), PYTHON_HOME: str(Path(interpreter).resolve().parent)})
    for path in paths:
        # Or the doctor would warn of a purge.
        os.utime(path, follow_symlinks=False)


def relocate(paths, places):
    """Replace text in files and links, and then the hashes of the files that changed.

    It knows none of envkit's formats, so it cannot bring one up to date by accident.
    """
    for link in filter(Path.is_symlink, paths):
        target = str(link.readlink())
        for old, new in places.items():
            target = target.replace(old, new)
        link.unlink()
        link.symlink_to(target)
    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    replacements = {old.encode(): new.encode() for old, new in places.items()}
    while replacements:
        hashes = {}
        for file in files:
            before = file.read_bytes()
            if any(old in before for old in replacements):
                replace = replaced_in_tar if file.suffix == ".tar" else replaced
                after = replace(before, replacements)
                file.write_bytes(after)
                hashes.update(zip(spelled_hashes(before), spelled_hashes(after), strict=True))
        replacements = hashes


def replaced(content, replacements):
    for old, new in replacements.items():
        assert old not in content or b"\0" not in content, "a binary file cannot be relocated"
        content = content.replace(old, new)
    return content


def replaced_in_tar(content, replacements):
    result = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(content)) as source,
        tarfile.open(fileobj=result, mode="w") as target,
    ):
        for member in source:
            data = replaced(source.extractfile(member).read(), replacements)
            member.size = len(data)
            target.addfile(member, io.BytesIO(data))
    return result.getvalue()


def spelled_hashes(content):
    """Return its SHA-256 as envkit writes it, and with its size as a wheel's RECORD does."""
    digest = hashlib.sha256(content).digest()
    in_record = b"%s,%d" % (base64.urlsafe_b64encode(digest).rstrip(b"="), len(content))
    return digest.hex().encode(), in_record
