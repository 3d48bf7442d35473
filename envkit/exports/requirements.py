"""A hashed requirements.txt."""

from envkit.compat.versions import series
from envkit.exports.subject import Subject
from envkit.locks.requests import name_of


def requirements_text(subject: Subject) -> str:
    entry, lock = subject.record.entry, subject.lock
    notes = ["With pip 20 or later: pip install --no-deps -r FILE"]
    packages = list(lock.pypi)
    # Without the toolkit they are of no use, and pip would want a cuBLAS wheel for cuDNN's.
    if entry.stack and (entry.stack.conda or subject.record.has_module_cuda):
        packages = [p for p in packages if p.name not in map(name_of, entry.stack.wheels)]
        cuda, cudnn = series(entry.stack.cuda), series(entry.stack.cudnn)
        notes.append(f"pip cannot supply its CUDA {cuda} and cuDNN {cudnn}: load them as modules.")
    elif entry.stack:
        notes.append("Put the folders site-packages/nvidia/*/lib on LD_LIBRARY_PATH.")
    lines = [
        package.hashed_pin.replace(" --", " \\\n    --") for package in packages if package.files
    ]
    if sources := [package for package in packages if package.source]:
        names = ", ".join(package.name for package in sources)
        subject.progress.warn(f"pip takes no line without a hash, so these are comments: {names}")
        lines += ["# These have no hash. Install them afterwards:"]
        lines += [f"#   {package.source}" for package in sources]
    return subject.heading(*notes) + "".join(f"{line}\n" for line in lines)
