"""Lmod and Environment Modules: what they offer, and what loading a module changes."""

import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.sites.profile import MODULE
from envkit.system import process

# A cold spider walks every modulefile on a shared file system.
ANSWER_SECONDS = 300
_APPLY = 'out=$1; shift; eval "$("$@")"; status=$?; /usr/bin/env -0 >"$out"; exit $status'


class NotLoadedError(EnvkitError):
    """A module is unknown, or refuses."""


def module_command() -> str | None:
    """The program behind `module`, which is a shell function that jobs may not inherit."""
    named = (os.environ.get("LMOD_CMD"), os.environ.get("MODULES_CMD"), "modulecmd")
    older = f"{os.environ.get('MODULESHOME', '/usr/share/Modules')}/bin/modulecmd"
    return next(filter(None, (shutil.which(each) for each in (*named, older) if each)), None)


def entries_of(variables: Mapping[str, str], name: str) -> list[str]:
    return list(filter(None, variables.get(name, "").split(":")))


def loaded_owner(directory: str, variable: str) -> str | None:
    has_any = os.environ.get("LOADEDMODULES") and module_command()
    return ModuleSystem().owner_of(directory, variable) if has_any else None


@dataclass(frozen=True)
class Loaded:
    """The variables after loading some modules into a purged shell."""

    variables: dict[str, str]
    purged: dict[str, str]
    asked: tuple[str, ...] = ()

    def added(self, name: str) -> list[str]:
        before = entries_of(self.purged, name)
        return [each for each in entries_of(self.variables, name) if each not in before]

    @property
    def names(self) -> list[str]:
        """In full, in the order of loading, with those that they loaded themselves."""
        return self.added("LOADEDMODULES")

    @property
    def changed(self) -> list[str]:
        return [name for name, value in self.variables.items() if self.purged.get(name) != value]

    @property
    def module_directories(self) -> list[str]:
        files = self.added("_LMFILES_")
        roots = entries_of(self.purged, "MODULEPATH")
        return [root for root in roots if any(Path(f).is_relative_to(root) for f in files)]


class ModuleSystem:
    def __init__(self) -> None:
        command = module_command()
        if command is None:
            raise EnvkitError(
                "There is no module system here: neither Lmod nor Environment Modules is set up.",
                "Run this where `module avail` works, or leave out --module and --cuda modules.",
            )
        self.command = command
        self._loaded: dict[tuple[str, ...], Loaded] = {}
        self._listings: dict[str, str] = {}

    @cached_property
    def nothing(self) -> Loaded:
        here = {name: value for name, value in os.environ.items() if name != "BASH_ENV"}
        purged = self._apply(here, "purge")
        return Loaded(purged, purged)

    def load(self, names: Sequence[str]) -> Loaded:
        """Each with whatever a hierarchy wants loaded before it."""
        loaded = self.nothing
        for name in names:
            loaded = self.load_more(loaded, name)
        return loaded

    def load_more(self, loaded: Loaded, name: str) -> Loaded:
        if not re.fullmatch(MODULE, name):
            raise UsageError(f"{name[:80]!r} is not a module's name.", "Give one to each --module.")
        refusals = []
        for parents in self._ways_to(name, loaded):
            try:
                result = loaded
                for each in (*parents, name):
                    result = self._load_one(result, each)
            except NotLoadedError as error:
                refusals.append(error.detail)
            else:
                return result
        suggestion = did_you_mean(name, set(self.everything(loaded)) - {name})
        hint = f"{suggestion}`module avail` lists them."
        raise NotLoadedError(f"The module {name} does not load.", hint, refusals[0])

    def available(self, loaded: Loaded) -> list[str]:
        search_path = loaded.variables.get("MODULEPATH", "")
        if search_path not in self._listings:
            self._listings[search_path] = self._ask(loaded.variables, "-t", "avail")
        outcome = self._listings[search_path]
        # Not folders, headings or aliases, and without marks such as `(default)` and ` <L>`.
        lines = re.findall(rf"^({MODULE})(?:\((?!@)[^)]*\))?(?: <[^>]*>)?$", outcome, re.M)
        return list(dict.fromkeys(line for line in lines if not line.endswith("/")))

    def everything(self, loaded: Loaded) -> list[str]:
        """With those that a hierarchy hides until another is loaded."""
        hidden = self._hierarchy or self.available(Loaded(dict(os.environ), loaded.purged))
        return list(dict.fromkeys([*self.available(loaded), *hidden]))

    def owner_of(self, directory: str, variable: str) -> str | None:
        """The module, of those that the user has loaded, that put a folder on a search path."""
        shown = rf"path\W+{variable}\W.*{re.escape(directory.rstrip('/'))}/?(?![\w/.-])"
        loaded = entries_of(os.environ, "LOADEDMODULES")
        return next((m for m in loaded if re.search(shown, self._ask(os.environ, "show", m))), None)

    def _ways_to(self, name: str, loaded: Loaded) -> Iterator[Sequence[str]]:
        yield ()
        mine = entries_of(os.environ, "LOADEDMODULES")
        hierarchy = self._hierarchy.items()
        chains = [c for full, each in hierarchy if f"{full}/".startswith(f"{name}/") for c in each]
        # Keep to what is loaded already, then to the compiler that the user has chosen.
        yield from sorted(
            filter(None, chains),
            key=lambda chain: (len({*chain} - {*loaded.names}), len({*chain} - {*mine})),
        )
        # Environment Modules cannot tell its hierarchy, so try what the user has loaded.
        if not self._hierarchy:
            yield from ([each] for each in mine if each != name)

    @cached_property
    def _hierarchy(self) -> dict[str, list[list[str]]]:
        """For each of Lmod's modules, the lists of modules that make it visible."""
        spider = Path(self.command).with_name("spider")
        variables = self.nothing.variables
        command = [str(spider), "-o", "spider-json", variables.get("MODULEPATH", "")]
        lines = process.ask(command, ANSWER_SECONDS, variables).output.splitlines()
        found: dict[str, list[list[str]]] = defaultdict(list)
        for files in json.loads(next((x for x in lines if x.startswith('{"')), "{}")).values():
            for module in files.values():
                if not module.get("hidden") and re.fullmatch(MODULE, module["fullName"]):
                    found[module["fullName"]] += module.get("parentAA", [])
        return found

    def _load_one(self, loaded: Loaded, name: str) -> Loaded:
        asked = (*loaded.asked, name)
        if name in loaded.names:
            return loaded
        if asked not in self._loaded:
            variables = self._apply(loaded.variables, "load", name)
            # Environment Modules 3 fails with status 0.
            now, before = (entries_of(v, "LOADEDMODULES") for v in (variables, loaded.variables))
            if now == before and not any(f"{each}/".startswith(f"{name}/") for each in now):
                raise NotLoadedError(f"The module {name} does not load.")
            self._loaded[asked] = Loaded(variables, loaded.purged, asked)
        return self._loaded[asked]

    def _apply(self, variables: Mapping[str, str], *arguments: str) -> dict[str, str]:
        shell = shutil.which("bash") or "/bin/sh"
        with tempfile.NamedTemporaryFile(prefix="envkit-") as result:
            command = [shell, "-c", _APPLY, "envkit", result.name, self.command, "sh", *arguments]
            outcome = process.run(command, env=variables, timeout=ANSWER_SECONDS)
            pairs = [os.fsdecode(each).partition("=") for each in result.read().split(b"\0")]
        # A purge "fails" when it leaves a site's sticky modules, as it should.
        if outcome.status and not (arguments == ("purge",) and pairs[1:]):
            words = "\n".join([line for line in outcome.output.splitlines() if line.strip()][:4])
            message = f"`module {' '.join(arguments)}` {outcome.ending}."
            raise NotLoadedError(message, "Try it by hand, in a new shell.", words)
        return {name: value for name, _, value in pairs if name}

    def _ask(self, variables: Mapping[str, str], *arguments: str) -> str:
        """The listing alone, which both systems write to standard error."""
        plain = {"LMOD_REDIRECT": "no", "LMOD_PAGER": "none", "MODULES_PAGER": ""}
        command = ["/bin/sh", "-c", '"$@" >/dev/null', "envkit", self.command, "sh", *arguments]
        return process.ask(command, ANSWER_SECONDS, {**variables, **plain}).output
