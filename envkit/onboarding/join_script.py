"""The script that a lab hands to an account with nothing installed."""

import os
import re
import shlex
import string
from pathlib import Path

from envkit.errors import EnvkitError, UsageError
from envkit.onboarding.lab_file import Lab, spellings_of
from envkit.onboarding.lab_lock import lock_path
from envkit.onboarding.planner import Planner
from envkit.registries.credentials import strip_url_credentials
from envkit.sites.profile import Site
from envkit.system.documents import read_text
from envkit.system.text import filled

TEMPLATES = Path(__file__).parent / "templates"
HELPERS = ("find-python.sh", "places.sh", "install.sh")
BOOTSTRAP = (
    "__init__.py",
    "onboarding/__init__.py",
    "onboarding/bootstrap/*.py",
    "onboarding/bootstrap/python.json",
    "registries/__init__.py",
    "registries/condarc.py",
)
# By custom these are not purged, and $SCRATCH is.
USUALLY_LASTING = ("$WORK", "$GROUP_HOME/$USER", "$OAK/$USER")
LAST_RESORT = "$HOME/.local/share"


def join_script_text(planner: Planner, source: str | None) -> str:
    lab = planner.lab
    places = spellings_of(lab.file.install.prefix) or _lasting(planner.site)
    files = {str(p.relative_to(lab.path.parent)): read_text(p) for p in _companions(planner)}
    fields = {
        "title": shlex.quote(lab.title),
        "source": shlex.quote(_source(lab, source)),
        "module": shlex.quote(lab.file.install.module or ""),
        "labfile": shlex.quote(str(lab.path)),
        "places": "\n".join(map(_attempt, places)),
        "named": shlex.quote(", ".join(places)),
        "helpers": "".join(map(_helper, HELPERS)),
        "copies": _unpacking(files),
        "bootstrap": _unpacking(_bootstrap_sources()),
    }
    return filled(TEMPLATES / "onboard.sh", fields)


def _helper(name: str) -> str:
    """Return a shell library without its directives, which hold only at the top of a file."""
    lines = read_text(TEMPLATES / name).splitlines(keepends=True)
    return "\n" + "".join(line for line in lines if not line.startswith("# shellcheck"))


def _bootstrap_sources() -> dict[str, str]:
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in BOOTSTRAP for path in package.glob(pattern))
    return {str(path.relative_to(package.parent)): read_text(path) for path in paths}


def _unpacking(files: dict[str, str]) -> str:
    """Return the body of a shell function that writes the files under its argument."""
    calls = (f'keep "$1"/{shlex.join(each)}' for each in files.items())
    return "    " + " &&\n    ".join(calls)


def require_replaceable(path: Path, text: str) -> None:
    heading = text[: text.index(". ")].encode()
    if os.path.lexists(path):
        with path.open("rb") as file:
            if file.read(len(heading)) != heading:
                raise EnvkitError(f"{path} exists, and is not envkit's.", "Name another file.")


def _source(lab: Lab, typed: str | None) -> str:
    told = typed or lab.file.install.source
    hint = "Give a wheel on storage that members can read, or a git URL: --from git+https://…"
    if not told:
        raise UsageError("It needs the copy of envkit to install: --from, or install.source.", hint)
    if strip_url_credentials(told) != told:
        raise UsageError("The address has a login, which the script would hand out.", hint)
    if "://" in told:
        return (
            told
            if told.startswith("git+") or told.endswith((".whl", ".tar.gz", ".zip"))
            else f"git+{told}"
        )
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(.+)", told):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    wheel = Path(os.path.abspath(typed or lab.beside(told)))
    if wheel.suffix != ".whl" or not wheel.is_file():
        raise UsageError(f"{wheel} is not a wheel.", f"`pip wheel --no-deps .` makes one. {hint}")
    return str(wheel)


def _lasting(site: Site) -> tuple[str, ...]:
    stores = [site.storage[role] for role in site.prefix]
    lasting = [
        s + "/$USER" * each.shared for each in stores if not each.purge_days for s in each.spellings
    ]
    known = {s for each in site.storage.values() for s in each.spellings}
    usual = [each for each in USUALLY_LASTING if each.split("/")[0] not in known]
    return (*(each for each in lasting if "scratch" not in each.lower()), *usual, LAST_RESORT)


def _attempt(place: str) -> str:
    """A line that tries the folder if its variables are set. All else in it is text."""
    place = re.sub(r"^~(?=/|$)", "$HOME", place)
    tests, words, end = [], [], 0
    for found in string.Template.pattern.finditer(place):
        if name := found["named"] or found["braced"]:
            tests.append(f'[ -n "${{{name}-}}" ] && ')
            words += [_text(place[end : found.start()]), f'"${name}"']
            end = found.end()
    return f"    {''.join(tests)}try_place {''.join(words)}{_text(place[end:])} && return"


def _text(part: str) -> str:
    return shlex.quote(part) if part else ""


def _companions(planner: Planner) -> list[Path]:
    """What the script carries, for members who cannot read the lab's repository."""
    lab = planner.lab
    unlocked = [n for n, table in lab.file.envs.items() if table.file and not planner.lock(n)]
    if planner.outdated or unlocked:
        raise UsageError(
            f"{(planner.outdated or unlocked)[0]} is not locked as the lab file has it.",
            "The script carries the lock. First run: envkit lab lock",
        )
    profile = Path(os.path.normpath(lab.beside(lab.file.site.name or "")))
    beside = [profile] if profile.is_file() and profile.is_relative_to(lab.path.parent) else []
    return [lab.path, *([lock_path(lab)] if planner.locks else []), *beside]
