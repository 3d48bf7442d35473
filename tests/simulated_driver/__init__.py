"""Build the simulated driver. Whatever lists a GPU through it has trained on none."""

import shutil
import subprocess
from pathlib import Path


def build_simulated_driver(folder: Path, *more_options: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("driver.c")
    for soname in ("libcuda.so.1", "libnvidia-ml.so.1"):
        options = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", *more_options]
        subprocess.run(["cc", *options, "-o", str(folder / soname), str(source)], check=True)
    shutil.copy(source.with_name("nvidia_smi.py"), folder / "nvidia-smi")
    (folder / "nvidia-smi").chmod(0o755)
    return folder
