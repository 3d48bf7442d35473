"""A framework of a few bytes, with its own index, channel and matrix file.

It lets tests break installs in ways that would take minutes with TensorFlow. Nothing about
TensorFlow or CUDA is concluded from it: tests/real does that.
"""

import base64
import hashlib
import http.server
import io
import json
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from pathlib import Path

PYTHON = "{}.{}".format(*sys.version_info)
PROBE = Path(__file__).parent / "probes/tiny_probe.py"
MATRIX = f"""\
version = 1

[framework.tiny]
title = "Tiny"
short = "tiny"
probe = "{PROBE}"
distributions = ["tiny"]
variables_with.addon = {{ TINY_ADDON = "1" }}

[stack.tiny]
cuda = "11.0"
cudnn = "8.6.0"
cudnn_native = [60, 70]
conda = ["tinycuda"]

[pin.helper]
requirement = "helper<2"
reason = "Version 2 does not import."

[[release]]
framework = "tiny"
version = "1.0.0"
pythons = ["{PYTHON}"]
python = "{PYTHON}"
glibc = "2.17"
pins = ["helper"]
cpu.package = "tiny"

[release.gpu]
package = "tiny"
stack = "tiny"
cuda = "11.0"
cudnn = "8.0.4"
native = [60, 70]
ptx = [70]
sonames = ["libtinycuda.so.1", "libtinyblas.so.1"]

[stack.named]
cuda = "11.0"
cudnn = "8.6.0"
cudnn_native = [60, 70]

# For the choice among a site's modules: it wants CUDA's own sonames, and no registry has them.
[[release]]
framework = "tiny"
version = "1.0.0"
label = "site"
pythons = ["{PYTHON}"]
python = "{PYTHON}"
glibc = "2.17"
pins = ["helper"]

[release.gpu]
package = "tiny"
stack = "named"
cuda = "11.0"
cudnn = "8.0.4"
native = [60, 70]
ptx = [70]
sonames = ["libcudart.so.11.0", "libcusolver.so.10", "libcudnn.so.8"]
"""


def write_wheel(index, name, version, files, requires=()):
    about = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{about}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{about}/RECORD,,\n"
    wheel = index / name / f"{name}-{version}-py3-none-any.whl"
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
            record += f"{path},sha256={digest.rstrip('=')},{len(text)}\n"
        archive.writestr(zipfile.ZipInfo(f"{about}/RECORD"), record)
    with (wheel.parent / "index.html").open("a") as page:
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        page.write(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>\n')


def write_conda_package(folder, name, version, build, files):
    about = {"name": name, "version": version, "build": build, "build_number": 0}
    about |= {"depends": [], "subdir": "linux-64"}
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }
        for path, content in files.items()
    ]
    files = files | {
        "info/index.json": json.dumps(about).encode(),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}).encode(),
    }
    package = folder / f"{name}-{version}-{build}.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode, member.mtime = len(content), 0o755, 1_500_000_000
            archive.addfile(member, io.BytesIO(content))
    digest = hashlib.sha256(package.read_bytes()).hexdigest()
    return {package.name: about | {"sha256": digest, "size": package.stat().st_size}}


def compile_library(folder, soname, *options):
    command = ["cc", "-shared", "-xc", "-", "-xnone", f"-Wl,-soname,{soname}", *options]
    subprocess.run([*command, "-o", soname], input=b"int x[9999] = {1};", cwd=folder, check=True)
    return (folder / soname).read_bytes()


def write_registries(root):
    index = root / "simple"
    tiny = {"tiny/__init__.py": "import helper\n__version__ = '1.0.0'\n", "tiny/data.txt": "12345"}
    write_wheel(index, "tiny", "1.0.0", tiny | {"tiny.pth": "import os; os.PTH = 1\n"}, ["helper"])
    write_wheel(index, "helper", "1.0", {"helper.py": "VERSION = 1\n"})
    write_wheel(index, "helper", "2.0", {"helper.py": "raise ImportError('too new')\n"})
    write_wheel(index, "pip", "1.0", {"pip.py": ""})
    write_wheel(index, "addon", "1.0", {"addon.py": ""}, ["helper"])
    write_wheel(index, "addon", "2.0", {"addon.py": ""}, ["helper>=2"])
    write_wheel(index, "poison", "1.0", {"helper/__init__.py": "raise ImportError('poisoned')\n"})
    libraries = {
        "lib/libtinycuda.so.1": compile_library(root, "libtinycuda.so.1"),
        "lib/libtinyblas.so.1": compile_library(
            root, "libtinyblas.so.1", "-Wl,--no-as-needed", "libtinycuda.so.1"
        ),
        "lib/libdevice.10.bc": b"BC\xc0\xde",
    }
    for subdir in ("noarch", "linux-64"):
        folder = root / "conda-forge" / subdir
        folder.mkdir(parents=True)
        packages = {}
        if subdir == "linux-64":
            tag = "cpython" if sys.version_info < (3, 13) else f"cp{PYTHON.replace('.', '')}"
            packages |= write_conda_package(folder, "python", f"{PYTHON}.0", f"0_{tag}", {})
            packages |= write_conda_package(folder, "tinycuda", "1.0", "0", libraries)
        content = {"info": {"subdir": subdir}, "packages": packages}
        (folder / "repodata.json").write_text(json.dumps(content))


class Registry(http.server.ThreadingHTTPServer):
    """`swaps` maps part of a path to other bytes. `stall` holds a request until `release`."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=root))
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.root = root
        self.reset()

    def reset(self):
        self.requests, self.swaps, self.stall = [], {}, None
        self.stalled, self.release = threading.Event(), threading.Event()

    def handle_error(self, request, client_address):
        """Tests kill clients on purpose."""


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        registry = self.server
        registry.requests.append(self.path)
        if registry.stall and registry.stall in self.path:
            registry.stalled.set()
            registry.release.wait(60)
        for part, content in registry.swaps.items():
            if part in self.path:
                self.send_response(200)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                return io.BytesIO(content)
        return super().send_head()

    def log_message(self, *arguments):
        pass
