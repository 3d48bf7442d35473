"""Write the script that a lab hands to an account with nothing installed."""

import os
import re
import shlex
import string
from pathlib import Path

from envkit.errors import UsageError
from envkit.onboarding.lab_file import Lab, alternatives_of
from envkit.onboarding.lab_lock import lock_path
from envkit.onboarding.planner import Planner
from envkit.registries.credentials import strip_url_credentials
from envkit.sites.profile import Site
from envkit.system.documents import read_text
from envkit.system.outputs import OutputKind, require_replaceable, with_hash, write_output
from envkit.system.text import fill_template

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


def write_join_script(
    planner: Planner, source: str | None, path: Path | None, *, dry_run: bool
) -> str:
    """Render the script, and write it to a path if one is given."""
    text = with_hash(_script_text(planner, source))
    if path:
        heading = re.escape(text[: text.index(". ")]).encode()
        kind = OutputKind("Name another file.", start=heading, is_executable=True)
        require_replaceable(path, kind)
        if not dry_run:
            write_output(path, os.fsencode(text), kind)
    return text


def _script_text(planner: Planner, source: str | None) -> str:
    lab = planner.lab
    places = alternatives_of(lab.file.install.prefix) or _unpurged_places(planner.site)
    files = {str(p.relative_to(lab.path.parent)): read_text(p) for p in _embedded_files(planner)}
    fields = {
        "title": shlex.quote(lab.title),
        "source": shlex.quote(_install_source(lab, source)),
        "module": shlex.quote(lab.file.install.module or ""),
        "labfile": shlex.quote(str(lab.path)),
        "places": "\n".join(map(_try_place_line, places)),
        "named": shlex.quote(", ".join(places)),
        "helpers": "".join(map(_helper, HELPERS)),
        "copies": _unpack_commands(files),
        "bootstrap": _unpack_commands(_bootstrap_sources()),
    }
    return fill_template(TEMPLATES / "onboard.sh", fields)


def _helper(name: str) -> str:
    """Return a shell library without its directives, which hold only at the top of a file."""
    lines = read_text(TEMPLATES / name).splitlines(keepends=True)
    return "\n" + "".join(line for line in lines if not line.startswith("# shellcheck"))


def _bootstrap_sources() -> dict[str, str]:
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in BOOTSTRAP for path in package.glob(pattern))
    return {str(path.relative_to(package.parent)): read_text(path) for path in paths}


def _unpack_commands(files: dict[str, str]) -> str:
    """Return the body of a shell function that writes the files under its argument."""
    calls = (f'keep "$1"/{shlex.join(each)}' for each in files.items())
    return "    " + " &&\n    ".join(calls)


def _install_source(lab: Lab, from_option: str | None) -> str:
    """Return the wheel or URL that the script installs envkit from, as pip takes it."""
    source = from_option or lab.file.install.source
    hint = "Give a wheel on storage that members can read, or a git URL: --from git+https://…"
    if not source:
        raise UsageError("It needs the copy of envkit to install: --from, or install.source.", hint)
    if strip_url_credentials(source) != source:
        raise UsageError("The URL has credentials, which the script would hand out.", hint)
    if "://" in source:
        if source.startswith("git+") or source.endswith((".whl", ".tar.gz", ".zip")):
            return source
        return f"git+{source}"
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(.+)", source):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    wheel = Path(os.path.abspath(from_option or lab.beside(source)))
    if wheel.suffix != ".whl" or not wheel.is_file():
        raise UsageError(f"{wheel} is not a wheel.", f"`pip wheel --no-deps .` makes one. {hint}")
    return str(wheel)


def _unpurged_places(site: Site) -> tuple[str, ...]:
    """List where to install envkit so that no purge takes it, best first."""
    places = []
    for storage in (site.storage[role] for role in site.prefix):
        if not storage.purge_days:
            suffix = "/$USER" if storage.shared else ""
            places += [spelling + suffix for spelling in storage.spellings]
    places = [place for place in places if "scratch" not in place.lower()]
    known = {spelling for storage in site.storage.values() for spelling in storage.spellings}
    places += [place for place in USUALLY_LASTING if place.split("/")[0] not in known]
    return (*places, LAST_RESORT)


def _try_place_line(place: str) -> str:
    """Render a line that tries a directory if its variables are set. All else in it is text."""
    place = re.sub(r"^~(?=/|$)", "$HOME", place)
    tests, words, end = [], [], 0
    for found in string.Template.pattern.finditer(place):
        if name := found["named"] or found["braced"]:
            tests.append(f'[ -n "${{{name}-}}" ] && ')
            words += [_quote_unless_empty(place[end : found.start()]), f'"${name}"']
            end = found.end()
    words.append(_quote_unless_empty(place[end:]))
    return f"    {''.join(tests)}try_place {''.join(words)} && return"


def _quote_unless_empty(part: str) -> str:
    return shlex.quote(part) if part else ""


def _embedded_files(planner: Planner) -> list[Path]:
    """List the files that the script carries, for members who cannot read the lab's repository."""
    lab = planner.lab
    unlocked = [n for n, table in lab.file.envs.items() if table.file and not planner.lock(n)]
    if planner.outdated or unlocked:
        raise UsageError(
            f"{(planner.outdated or unlocked)[0]} is not locked as the lab file has it.",
            "The script carries the lock. First run: envkit lab lock",
        )
    files = [lab.path]
    if planner.locks:
        files.append(lock_path(lab))
    profile = Path(os.path.normpath(lab.beside(lab.file.site.name or "")))
    if profile.is_file() and profile.is_relative_to(lab.path.parent):
        files.append(profile)
    return files
