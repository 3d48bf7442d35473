"""A login node as old as Red Hat 7's, made of conda-forge's packages and entered by bubblewrap.

It has glibc 2.17, GCC 4.8.5's libstdc++, Python 3.6 and no compiler. It shows 128 cores, and
caps each user's processes and address space.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support import NETWORK_VARIABLES, Account, need

CORES = 128
MAX_PROCESSES = 100
MAX_BYTES = 2 * 10**9
PROGRAMS = ["bash", "coreutils", "diffutils", "findutils", "gawk", "grep", "sed"]
# In a process of its own, as in envkit: rattler may crash at the interpreter's exit.
INSTALL = """
import asyncio, os, rattler, sys
from envkit.registries.conda_worker import client
from envkit.registries.settings import conda_settings

async def install(folder, *programs):
    gateway = rattler.Gateway(f"{folder}/cache/repodata", client=client())
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version("2.17"), rattler.BuildString("0")
    )
    system = ["python 3.6.*", "sysroot_linux-64 2.17.*", *programs]
    for name, specs in {"usr": system, "gcc": ["libgcc 4.8.5.*"]}.items():
        records = await rattler.solve(
            [conda_settings().channel], specs, gateway=gateway, virtual_packages=[glibc]
        )
        await rattler.install(
            [each for each in records if each.name.normalized not in ("pip", "wheel")],
            f"{folder}/{name}",
            cache_dir=f"{folder}/cache/packages",
            alternative_target_prefix="/usr",
            client=client(),
            show_progress=False,
        )

asyncio.run(install(*sys.argv[1:]))
os._exit(0)
"""
AFFINITY = f"""
int sched_getaffinity(int pid, unsigned long size, unsigned char *mask) {{
    for (unsigned long i = 0; i < size; i++) mask[i] = i < {CORES} / 8 ? 255 : 0;
    return 0;
}}
"""


def build_old_node(folder):
    """Lay out the node's root file system under a directory, and return it."""
    need("bwrap")
    root, usr = folder / "root", folder / "root/usr"
    subprocess.run([sys.executable, "-c", INSTALL, folder, *PROGRAMS], check=True)
    root.mkdir()
    (folder / "usr").rename(usr)
    (usr / "x86_64-conda-linux-gnu/sysroot/lib64").rename(root / "lib64")
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copy(folder / "gcc/lib" / name, root / "lib64")
    # Every distribution has it, and cuDNN needs it.
    shutil.copy(usr / "lib/libz.so.1", root / "lib64")
    for newer in usr.glob("lib/libstdc++*"):
        newer.unlink()
    # Where Red Hat 8 has it.
    (usr / "libexec").mkdir(exist_ok=True)
    shutil.copy(usr / "bin/python3.6", usr / "libexec/platform-python")
    for name, target in {"sh": "bash", "awk": "gawk"}.items():
        if not (usr / "bin" / name).exists():
            (usr / "bin" / name).symlink_to(target)
    shutil.rmtree(folder / "cache")
    _show_cores(root)
    return root


def _show_cores(root):
    """Programs count cores through sched_getaffinity, or through /sys as glibc does."""
    compiler = [need("cc"), "-shared", "-fPIC", "-nostdlib", "-xc", "-"]
    subprocess.run([*compiler, "-o", root / "lib64/cores.so"], input=AFFINITY.encode(), check=True)
    (root / "ld.so.preload").write_text("/lib64/cores.so\n")
    cpus = root / "sys/devices/system/cpu"
    for core in range(CORES):
        (cpus / f"cpu{core}").mkdir(parents=True)
    for name in ("online", "possible", "present"):
        (cpus / name).write_text(f"0-{CORES - 1}\n")


def resident_bytes(pid):
    """Sum the memory in use by a process and its descendants, as a cgroup would cap it."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, " ".join(lists).split()))


@dataclass
class OldNodeAccount(Account):
    """An account whose commands run on the node, with /home/me, /scratch/me and /work/me."""

    root: Path | None = None
    mounts: list = field(default_factory=list)
    """More of bubblewrap's options, which may cover the usual mounts."""

    def __post_init__(self):
        super().__post_init__()
        self.work = self.folder / "work"
        self.work.mkdir(exist_ok=True)
        if self.user:
            shutil.chown(self.work, self.user)
        spellings = [each for name in NETWORK_VARIABLES for each in (name, name.lower())]
        usual = {each: os.environ.get(each) for each in spellings}
        usual["SSL_CERT_FILE"] = usual["SSL_CERT_FILE"] or "/etc/ssl/certs/ca-certificates.crt"
        # glibc 2.17 has no C.UTF-8, so Python 3.6 gets ASCII.
        usual |= {"HOME": "/home/me", "SCRATCH": "/scratch/me", "USER": "me", "LANG": "C"}
        self.variables = usual | self.variables

    def words(self, command):
        node = [need("bwrap"), "--unshare-user", "--die-with-parent"]
        for name in ("usr", "lib64", "sys"):
            node += ["--ro-bind", self.root / name, f"/{name}"]
        node += ["--ro-bind", self.root / "ld.so.preload", "/etc/ld.so.preload"]
        for name in ("hosts", "resolv.conf", "passwd", "group", "ssl/certs"):
            node += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        node += ["--symlink", "usr/bin", "/bin", "--dev", "/dev", "--bind", "/proc", "/proc"]
        node += ["--size", 50 * 2**20, "--tmpfs", "/tmp"]
        for folder in (self.home, self.scratch, self.work):
            node += ["--bind", folder, f"/{folder.name}/me"]
        node += [*self.mounts, "--remount-ro", "/", "--chdir", "/home/me"]
        # Set inside the user namespace, the cap counts only the threads on this node.
        caps = f'ulimit -u {MAX_PROCESSES} -v {MAX_BYTES // 1024} && exec "$@"'
        return list(map(str, [*node, "/bin/bash", "-c", caps, "-", *command]))
