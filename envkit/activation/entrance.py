"""Write the script through which a packed environment's programs start, and ask it how they do."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envkit.activation.shells import POSIX
from envkit.envs import image
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.sites.schedulers import BATCH_SCHEDULERS, UNSUPPORTED_JOB_ID_VARIABLES
from envkit.system.files import write_new
from envkit.system.process import Outcome

PROGRAM_DIRECTORIES = ("bin", f"{PRIVATE}/toolkit/bin", f"{PRIVATE}/conda/bin")
START_UP_FILE = "_envkit_packed.pth"
_START_UP = """\
# Written by envkit: name a Python that every node can start, and tell pip that it cannot write.
place = os.environ.get("_ENVKIT_UNPACKED", "")
if os.path.basename(place) != {name!a}:
    place = {inside!a}
if sys.executable.startswith(place + "/"):
    sys.executable = {inside!a} + sys.executable[len(place):]
with open("/proc/self/cmdline", "rb") as file:
    words = os.fsdecode(file.read()).split("\\0")
names = [os.path.basename(word).rstrip("0123456789.") for word in words[1:5]]
is_pip = bool({{"pip", "-mpip"}}.intersection(names))
change = next((word for word in words if word in ("install", "uninstall")), None)
options = set(word.partition("=")[0] for word in words)
harmless = ("-t", "--target", "--prefix", "--root", "--python", "--dry-run", "-h", "--help")
target = os.environ.get("PIP_TARGET") or sys.prefix
is_ours = os.path.realpath(target) == os.path.realpath(place)
if is_pip and change and is_ours and not options.intersection(harmless):
    advice = "PACKAGE" if change == "install" else "--remove PACKAGE"
    sys.stderr.write({message!a} % advice)
    sys.stderr.flush()
    os._exit(1)
"""


@dataclass(frozen=True)
class Entering:
    """Tells how an image is entered on this node."""

    way: str | None
    """squashfuse, apptainer or unpack. None if no way works."""
    place: Path | None
    """Where its programs see its files."""
    refusals: list[str]
    """Why each better way was not taken."""

    @classmethod
    def from_explanation(cls, outcome: Outcome) -> "Entering":
        """Read what `envkit-enter --explain` has printed."""
        found = re.search(r"^way: (\w*)\nplace: (.+)\n((?s:.*))", outcome.output, re.M)
        if outcome.status or not found:
            lines = outcome.tail(10).splitlines() or [f"envkit-enter {outcome.ending}."]
            return cls(None, None, [line.removeprefix("envkit: ") for line in lines])
        return cls(found[1] or "squashfuse", Path(found[2]), found[3].splitlines())


def start_up_text(record: EnvRecord, build: Path) -> str:
    """Render the .pth file that an image's Python runs as it starts."""
    message = (
        f"error: {record.name} is packed into one read-only file, which pip cannot change.\n"
        f"Use: envkit add {record.name} %s\n"
    )
    code = _START_UP.format(name=build.name, inside=str(build / image.MOUNT), message=message)
    return f"import os, sys; exec({code!a}, {{'os': os, 'sys': sys}})\n"


def write_entrance(
    record: EnvRecord, build: Path, programs: Iterable[str], *, size: int, files: int
) -> None:
    """Write the script, and give it each program's name. `size` and `files` are as unpacked."""
    script, inside = build / image.ENTER, build / image.MOUNT
    variables = [each.variables.job_id for each in BATCH_SCHEDULERS]
    variables += [each.variables.task for each in BATCH_SCHEDULERS]
    temporary = [f'"${{{name}-}}"' for name in image.JOB_DIRECTORY_VARIABLES]
    temporary.append('"${_ENVKIT_TMPDIR-${TMPDIR-}}"')
    text = POSIX.template(
        "packed",
        build=shlex.quote(str(build)),
        mount=image.MOUNT,
        image=image.IMAGE,
        tools=image.TOOLS,
        enter=image.ENTER,
        marker=image.TEXTS_WITH_PATH,
        texts=image.TEXTS_WITH_PATH,
        binaries=image.BINARIES_WITH_PATH,
        copies=image.UNPACKED_COPIES,
        bytes=str((build / image.IMAGE).stat().st_size),
        kibibytes=str(size // 1024),
        files=str(files),
        padded=str(image.PADDED_LENGTH),
        directories=shlex.join(PROGRAM_DIRECTORIES),
        # A module may have brought it, and jobs may not load that.
        apptainer=shlex.quote(shutil.which("apptainer") or shutil.which("singularity") or ""),
        repair=shlex.quote(f"To restore it: envkit repair {shlex.quote(str(record.path))}"),
        jobs=" ".join(f'"${{{name}-}}"' for name in (*variables, *UNSUPPORTED_JOB_ID_VARIABLES)),
        temporary=" ".join([*temporary, *image.SYSTEM_TEMPORARY_DIRECTORIES]),
        pattern=shlex.quote(re.sub(r"[][.*^]", r"\\\g<0>", str(inside))),
    )
    write_new(script, text, executable=True)
    for name in programs:
        if not os.path.lexists(script.with_name(name)):
            _add_name(script, name)
    # Where the image is not mounted, `sys.executable` and scripts' first lines lead here.
    inside.mkdir()
    (inside / "bin").symlink_to("../bin")


def _add_name(script: Path, name: str) -> None:
    try:
        # This takes no inode.
        os.link(script, script.with_name(name))
    except OSError:
        script.with_name(name).symlink_to(script.name)
