"""Install a released commit, upgrade it in place, and serve the tiny framework to it."""

import contextlib
import io
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import threading
import venv
from pathlib import Path

import tiny
from support import CHECKOUT, Account


def git(*arguments):
    return subprocess.run(["git", "-C", CHECKOUT, *arguments], capture_output=True)


def has_commit(commit):
    """Tell whether git can give its files. In a plain copy or a shallow clone, it cannot."""
    return bool(shutil.which("git")) and git("cat-file", "-e", f"{commit}^{{tree}}").returncode == 0


class Installation:
    """A venv with this Python's dependencies.

    The scripts that envkit writes name its Python, so an upgrade must keep that path.
    """

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.command = [str(folder / "bin/python"), "-P", "-m", "envkit"]
        [self.site_packages] = folder.glob("lib/*/site-packages")
        self.package = self.site_packages / "envkit"

    def install_release(self, commit):
        done = git("archive", commit, "envkit", "lockfiles", "matrices")
        assert done.returncode == 0, done.stderr
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            extract(archive, self.site_packages)
        for name in ("lockfiles", "matrices"):
            (self.site_packages / name).rename(self.package / name)
        # A plain path leaves that folder's own .pth files unread, and so today's envkit out.
        self._write_pth(sysconfig.get_path("purelib"))

    def install_current(self):
        if self.package.exists():
            shutil.rmtree(self.package)
        self._write_pth(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")

    def _write_pth(self, line):
        (self.site_packages / "dependencies.pth").write_text(f"{line}\n")


def extract(archive, folder):
    """Unpack one of our own archives, with its modes and absolute links."""
    archive.extraction_filter = lambda member, _: member
    archive.extractall(folder)


def write_site(root):
    """Write the tiny framework's registries and matrix file."""
    for name in ("registry", "matrix"):
        (root / name).mkdir()
    # By a relative path, as the source archives would hold an absolute one.
    with contextlib.chdir(root):
        tiny.write_registries(Path("registry"))
    probe = shutil.copy(tiny.PROBE, root / "matrix")
    (root / "matrix/matrix.toml").write_text(tiny.MATRIX.replace(str(tiny.PROBE), probe))


class Site:
    """What `write_site` wrote, with its mirror running, and the envkit that its users call."""

    def __init__(self, root, command, registry):
        self.root, self.command, self.registry = root, command, registry

    def account(self, name):
        folder = self.root / "users" / name
        variables = {
            "ENVKIT_MATRIX": self.root / "matrix/matrix.toml",
            "PIP_INDEX_URL": f"{self.registry.address}/simple",
            "CONDA_CHANNEL_ALIAS": self.registry.address,
            "UV_NO_CONFIG": "1",
            "UV_HTTP_RETRIES": "0",
            "CUDA_VISIBLE_DEVICES": "",
            "SHELL": "/bin/bash",
            "SCRATCH": folder / "scratch",
            "PATH": f"/usr/bin:/bin:{Path(sys.base_prefix, 'bin')}",
        }
        return Account(folder, list(self.command), variables=variables)


@contextlib.contextmanager
def running_site(root, command):
    with tiny.Registry(root / "registry") as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield Site(root, command, registry)
        finally:
            registry.shutdown()
