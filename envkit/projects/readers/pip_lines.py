"""One requirement as pip takes it: a name and versions, an address, or a path."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkit.projects.project import Dependency, Project, malformed

MAX_CHARACTERS = 2000
_ARCHIVE = r"\.(whl|tar\.gz|tar\.bz2|tgz|zip)$"
_SCP = re.compile(r"^(?:git\+)?([\w.-]+@[\w.-]+):(?!//)/?(.+)")
_OTHER_SYSTEM = r"(-(macosx|win)[\w.]*|aarch64|ppc64le)\.whl"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"


def parse_dependency(
    text: str, place: str, directory: Path, project: Project, *, is_editable: bool = False
) -> Dependency | None:
    """None if it is dropped. Relative paths start at `directory`."""
    if len(text) > MAX_CHARACTERS or not text.replace("\t", " ").isprintable():
        raise malformed(place, text, "is not a package requirement", _hint(place, text))
    text = re.sub(r"\s*;\s*(?=\(?\s*(python_|sys_|os_|platform_|implementation_))", " ; ", text)
    dependency = Dependency(
        "", place=place, written=f"{'-e ' * is_editable}{text}", is_editable=is_editable
    )
    is_named = re.match(rf"{_NAME}\s*(\[[^\]]*\])?\s*@\s*([a-z+]+:|git\+|[./~])", text)
    first = text.split(";")[0].strip()
    is_address = re.search(rf"^[a-z+]+://|^git[+@]|^[.~]|^[\w:.-]*[/\\]|{_ARCHIVE}", first)
    if not is_named and (is_address or is_editable):
        url, marker = [*re.split(r";\s+|\s+;", text, maxsplit=1), ""][:2]
        _parsed(f"x; {marker}" if marker else "x", dependency, project)
        return _located(replace(dependency, marker=marker), url.strip(), directory, project)
    dependency = _parsed(text, dependency, project)
    return (
        _located(dependency, dependency.url, directory, project) if dependency.url else dependency
    )


def _parsed(text: str, dependency: Dependency, project: Project) -> Dependency:
    try:
        # An address with a space in it, or a path, is no URL to the parser.
        name, at, url = text.partition("@") if " ;" not in text else (text, "", "")
        requirement = Requirement(f"{name}@ x:" if at and url.strip() else text)
        if requirement.marker:
            requirement.marker.evaluate({"extra": ""})
    except (ValueError, KeyError, RecursionError) as error:
        # Distributions' own versions, like 0.23ubuntu1, follow no standard.
        if dependency.place and (odd := re.fullmatch(rf"({_NAME})\s*==\s*[0-9][\w.+~-]*", text)):
            dependency = replace(dependency, name=canonicalize_name(odd[1]))
            project.change(
                dependency, "loosen", "Its version is of a form that PyPI does not have."
            )
            return dependency
        hint = _hint(dependency.place, text)
        raise malformed(dependency.place, text, "is not a package requirement", hint) from error
    return replace(
        dependency,
        name=canonicalize_name(requirement.name),
        specifier=str(requirement.specifier),
        extras=tuple(sorted(requirement.extras)),
        marker=str(requirement.marker or ""),
        url=url.strip() if at else requirement.url or "",
        written=dependency.written
        if dependency.place
        else str(requirement)
        if not at
        else dependency.written,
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


def _located(
    dependency: Dependency, url: str, directory: Path, project: Project
) -> Dependency | None:
    if scp := _SCP.match(url):
        url = f"git+ssh://{scp[1]}/{scp[2]}"
    elif url.startswith("git://"):
        url = f"git+{url}"
    if not re.match(r"[a-z+]+://", url) or url.startswith("file:"):
        return _local(dependency, url, directory, project)
    url, _, fragment = url.partition("#")
    fields = parse_qs(fragment.replace("#", "&"))
    egg = re.match(rf"({_NAME}?)(?:-[0-9].*?)?(?:\[(.*)\])?$", fields.pop("egg", [""])[0])
    kept = "&".join(f"{key}={values[0]}" for key, values in fields.items())
    name, version = _from_file_name(unquote(PurePosixPath(url.partition("?")[0]).name))
    dependency = replace(
        dependency,
        name=dependency.name or canonicalize_name(egg[1] if egg else name),
        extras=dependency.extras or tuple(filter(None, ((egg and egg[2]) or "").split(","))),
        url=f"{url}#{kept}" if kept else url,
        specifier=version,
    )
    if version and re.search(_OTHER_SYSTEM, url):
        project.change(
            dependency, "rewrite", f"That wheel is for another system: it is {name}{version}."
        )
        return replace(dependency, url="", is_editable=False)
    if scp:
        reason = f"pip takes no scp-style address, so it is {url}. That needs your SSH key; "
        project.change(dependency, "rewrite", reason + "an https:// address would not.")
    elif dependency.is_editable:
        reason = "It is installed as a copy of one commit. To edit it, clone it and use -e FOLDER."
        project.change(dependency, "rewrite", reason)
    if re.search(r"\s", url) or not re.match(r"(git\+\w+|https?)://", url):
        hint = "Use a git+https://, git+ssh:// or https:// address, or a local folder."
        raise malformed(
            dependency.place, dependency.written, "is an address that envkit cannot fetch", hint
        )
    return replace(dependency, is_editable=False)


def _local(
    dependency: Dependency, url: str, directory: Path, project: Project
) -> Dependency | None:
    text = url2pathname(re.sub("^file:(//[^/]*)?", "", url)) if url.startswith("file:") else url
    text, extras = re.fullmatch(r"(.*?)(?:\[([\w, -]*)\])?(?:#.*)?", text).groups()  # type: ignore[union-attr]
    name, version = _from_file_name(re.split(r"[/\\]", text)[-1])
    dependency = replace(
        dependency,
        name=dependency.name or canonicalize_name(name),
        extras=dependency.extras or tuple(re.findall(r"[\w-]+", extras or "")),
        specifier=version,
        url="",
    )
    places = [
        Path(os.path.abspath(base / os.path.expanduser(text))) for base in (directory, Path())
    ]
    found = next((path for path in places if _is_installable(path)), None)
    if found:
        return replace(
            dependency, url=found.as_uri(), is_editable=dependency.is_editable and found.is_dir()
        )
    if not dependency.place:
        raise malformed("", url, "is neither a package's file nor its folder", "Check the path.")
    gone = "Its path is on the machine that wrote the file"
    if not dependency.name:
        project.change(dependency, "drop", f"{gone}, and does not tell the package's name.")
        return None
    if version:
        project.change(
            dependency, "rewrite", f"{gone}. By its file's name it is {dependency.name}{version}."
        )
    else:
        project.change(dependency, "loosen", f"{gone}, and does not tell its version.")
    return replace(dependency, is_editable=False)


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
