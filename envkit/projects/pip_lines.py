"""One requirement as pip takes it: a name and versions, an address, or a path."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkit.projects.wants import Project, Want, malformed

MOST_CHARACTERS = 2000
_ARCHIVE = r"\.(whl|tar\.gz|tar\.bz2|tgz|zip)$"
_SCP = re.compile(r"^(?:git\+)?([\w.-]+@[\w.-]+):(?!//)/?(.+)")
_OTHER_SYSTEM = r"(-(macosx|win)[\w.]*|aarch64|ppc64le)\.whl"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"


def parse_want(
    text: str, place: str, folder: Path, project: Project, *, is_editable: bool = False
) -> Want | None:
    """None if it is dropped. Relative paths start at `folder`."""
    if len(text) > MOST_CHARACTERS or not text.replace("\t", " ").isprintable():
        raise malformed(place, text, "is not a package requirement", _hint(place, text))
    text = re.sub(r"\s*;\s*(?=\(?\s*(python_|sys_|os_|platform_|implementation_))", " ; ", text)
    want = Want("", place=place, written=f"{'-e ' * is_editable}{text}", is_editable=is_editable)
    is_named = re.match(rf"{_NAME}\s*(\[[^\]]*\])?\s*@\s*([a-z+]+:|git\+|[./~])", text)
    first = text.split(";")[0].strip()
    is_address = re.search(rf"^[a-z+]+://|^git[+@]|^[.~]|^[\w:.-]*[/\\]|{_ARCHIVE}", first)
    if not is_named and (is_address or is_editable):
        address, marker = [*re.split(r";\s+|\s+;", text, maxsplit=1), ""][:2]
        _parsed(f"x; {marker}" if marker else "x", want, project)
        return _located(replace(want, marker=marker), address.strip(), folder, project)
    want = _parsed(text, want, project)
    return _located(want, want.address, folder, project) if want.address else want


def _parsed(text: str, want: Want, project: Project) -> Want:
    try:
        # An address with a space in it, or a path, is no URL to the parser.
        name, at, address = text.partition("@") if " ;" not in text else (text, "", "")
        requirement = Requirement(f"{name}@ x:" if at and address.strip() else text)
        if requirement.marker:
            requirement.marker.evaluate({"extra": ""})
    except (ValueError, KeyError, RecursionError) as error:
        # Distributions' own versions, like 0.23ubuntu1, follow no standard.
        if want.place and (odd := re.fullmatch(rf"({_NAME})\s*==\s*[0-9][\w.+~-]*", text)):
            want = replace(want, name=canonicalize_name(odd[1]))
            project.change(want, "loosen", "Its version is of a form that PyPI does not have.")
            return want
        hint = _hint(want.place, text)
        raise malformed(want.place, text, "is not a package requirement", hint) from error
    return replace(
        want,
        name=canonicalize_name(requirement.name),
        specifier=str(requirement.specifier),
        extras=tuple(sorted(requirement.extras)),
        marker=str(requirement.marker or ""),
        address=address.strip() if at else requirement.url or "",
        written=want.written if want.place else str(requirement) if not at else want.written,
    )


def _hint(place: str, text: str) -> str:
    if not place:
        return "Give one package to each, as pip takes it: pandas 'scipy<1.8'."
    if re.match(r"(<{7}|={7}|>{7})", text):
        return "Finish the merge that left this marker."
    if re.match(r"Package +Version|\S+ +[0-9][\w.]*$", text):
        return "Put == between name and version, as `pip list --format=freeze` does."
    if re.match(r"[!%]?(pip3?|conda) ", text):
        return "List the packages alone, one on each line."
    return "Write it like pandas, pandas==1.2.4 or pandas>=1.2."


def _located(want: Want, address: str, folder: Path, project: Project) -> Want | None:
    if scp := _SCP.match(address):
        address = f"git+ssh://{scp[1]}/{scp[2]}"
    elif address.startswith("git://"):
        address = f"git+{address}"
    if not re.match(r"[a-z+]+://", address) or address.startswith("file:"):
        return _local(want, address, folder, project)
    address, _, fragment = address.partition("#")
    fields = parse_qs(fragment.replace("#", "&"))
    egg = re.match(rf"({_NAME}?)(?:-[0-9].*?)?(?:\[(.*)\])?$", fields.pop("egg", [""])[0])
    kept = "&".join(f"{key}={values[0]}" for key, values in fields.items())
    name, version = _from_file_name(unquote(PurePosixPath(address.partition("?")[0]).name))
    want = replace(
        want,
        name=want.name or canonicalize_name(egg[1] if egg else name),
        extras=want.extras or tuple(filter(None, ((egg and egg[2]) or "").split(","))),
        address=f"{address}#{kept}" if kept else address,
        specifier=version,
    )
    if version and re.search(_OTHER_SYSTEM, address):
        project.change(want, "rewrite", f"That wheel is for another system: it is {name}{version}.")
        return replace(want, address="", is_editable=False)
    if scp:
        reason = f"pip takes no scp-style address, so it is {address}. That needs your SSH key; "
        project.change(want, "rewrite", reason + "an https:// address would not.")
    elif want.is_editable:
        reason = "It is installed as a copy of one commit. To edit it, clone it and use -e FOLDER."
        project.change(want, "rewrite", reason)
    if re.search(r"\s", address) or not re.match(r"(git\+\w+|https?)://", address):
        hint = "Use a git+https://, git+ssh:// or https:// address, or a local folder."
        raise malformed(want.place, want.written, "is an address that envkit cannot fetch", hint)
    return replace(want, is_editable=False)


def _local(want: Want, address: str, folder: Path, project: Project) -> Want | None:
    text = (
        url2pathname(re.sub("^file:(//[^/]*)?", "", address))
        if address.startswith("file:")
        else address
    )
    text, extras = re.fullmatch(r"(.*?)(?:\[([\w, -]*)\])?(?:#.*)?", text).groups()  # type: ignore[union-attr]
    name, version = _from_file_name(re.split(r"[/\\]", text)[-1])
    want = replace(
        want,
        name=want.name or canonicalize_name(name),
        extras=want.extras or tuple(re.findall(r"[\w-]+", extras or "")),
        specifier=version,
        address="",
    )
    places = [Path(os.path.abspath(base / os.path.expanduser(text))) for base in (folder, Path())]
    found = next((path for path in places if _is_installable(path)), None)
    if found:
        return replace(
            want, address=found.as_uri(), is_editable=want.is_editable and found.is_dir()
        )
    if not want.place:
        raise malformed(
            "", address, "is neither a package's file nor its folder", "Check the path."
        )
    gone = "Its path is on the machine that wrote the file"
    if not want.name:
        project.change(want, "drop", f"{gone}, and does not tell the package's name.")
        return None
    if version:
        project.change(want, "rewrite", f"{gone}. By its file's name it is {want.name}{version}.")
    else:
        project.change(want, "loosen", f"{gone}, and does not tell its version.")
    return replace(want, is_editable=False)


def _is_installable(path: Path) -> bool:
    if re.search(_ARCHIVE, path.name):
        # A wheel for another system stands for its version, like one that is not here.
        return os.path.isfile(path) and not re.search(_OTHER_SYSTEM, path.name)
    return any(os.path.isfile(path / name) for name in ("pyproject.toml", "setup.py"))


def _from_file_name(file: str) -> tuple[str, str]:
    """The name and the pin that an archive's name holds, or nothing."""
    named = re.match(rf"({_NAME}?)-([0-9]+(?:\.[0-9]+)+[a-z0-9.+]*?)(-.*)?{_ARCHIVE}", file)
    try:
        return (named[1], str(Requirement(f"x=={named[2]}").specifier)) if named else ("", "")
    except InvalidRequirement:
        return "", ""
