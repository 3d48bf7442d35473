"""Ask Lmod or Environment Modules what they offer, and what loading a module changes."""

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
COMMAND_TIMEOUT = 300
_APPLY_SCRIPT = 'out=$1; shift; eval "$("$@")"; status=$?; /usr/bin/env -0 >"$out"; exit $status'


class NotLoadedError(EnvkitError):
    """Reports that a module is unknown, or refuses to load."""


def module_command() -> str | None:
    """Find the program behind `module`, which is a shell function that jobs may not inherit."""
    named = (os.environ.get("LMOD_CMD"), os.environ.get("MODULES_CMD"), "modulecmd")
    in_modules_home = f"{os.environ.get('MODULESHOME', '/usr/share/Modules')}/bin/modulecmd"
    return next(
        filter(None, (shutil.which(each) for each in (*named, in_modules_home) if each)), None
    )


def entries_of(variables: Mapping[str, str], name: str) -> list[str]:
    """Split a colon-separated variable into its entries, without the empty ones."""
    return list(filter(None, variables.get(name, "").split(":")))


def loaded_owner(directory: str, variable: str) -> str | None:
    """Return the loaded module that put a directory on a search path, if there is one."""
    if os.environ.get("LOADEDMODULES") and module_command():
        return ModuleSystem().owner_of(directory, variable)
    return None


def _adds(shown: str, directory: str, variable: str) -> bool:
    """Tell from `module show` whether a module puts a directory on a search path."""
    # Spack writes `/./bin`, and puts --delim before the variable.
    tidied = re.sub(r"/\.?(?=/)", "", shown)
    pattern = (
        rf"path\W.*?\b{variable}\W.*{re.escape(os.path.normpath(directory))}(/\.?)?(?![\w/.-])"
    )
    return re.search(pattern, tidied) is not None


def _loads(shown: str, module: str) -> bool:
    """Tell from `module show` whether a module loads another."""
    package = re.escape(module.rpartition("/")[0] or module)
    return bool(
        re.search(rf"(?m)^\s*(\w*load|depends.on|module\s+load)\W(.*\W)?{package}(?![\w-])", shown)
    )


@dataclass(frozen=True)
class Loaded:
    """Holds the variables after loading some modules into a purged shell."""

    variables: dict[str, str]
    purged: dict[str, str]
    asked: tuple[str, ...] = ()
    """The names that were given to `module load`, in order."""

    def added(self, name: str) -> list[str]:
        """List the entries that the modules added to a colon-separated variable."""
        before = entries_of(self.purged, name)
        return [each for each in entries_of(self.variables, name) if each not in before]

    @property
    def names(self) -> list[str]:
        """List the modules' full names in the order of loading, with those that they loaded."""
        return self.added("LOADEDMODULES")

    @property
    def changed(self) -> list[str]:
        """List the variables that the modules set or changed."""
        return [name for name, value in self.variables.items() if self.purged.get(name) != value]

    @property
    def module_directories(self) -> list[str]:
        """List the directories of $MODULEPATH that the modules came from."""
        files = self.added("_LMFILES_")
        roots = entries_of(self.purged, "MODULEPATH")
        return [root for root in roots if any(Path(f).is_relative_to(root) for f in files)]


class ModuleSystem:
    """Lists modules, and loads them in child processes to see what they change."""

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
        """Return the state after `module purge`, with nothing loaded."""
        current = {name: value for name, value in os.environ.items() if name != "BASH_ENV"}
        purged = self._apply(current, "purge")
        return Loaded(purged, purged)

    def load(self, names: Sequence[str]) -> Loaded:
        """Load modules into a purged shell, each with what a hierarchy wants loaded before it."""
        loaded = self.nothing
        for name in names:
            loaded = self.load_more(loaded, name)
        return loaded

    def load_more(self, loaded: Loaded, name: str) -> Loaded:
        """Load one more module, with what a hierarchy wants loaded before it."""
        if not re.fullmatch(MODULE, name):
            raise UsageError(f"{name[:80]!r} is not a module's name.", "Give one to each --module.")
        refusals = []
        for parents in self._prerequisite_chains(name, loaded):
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
        """List the modules that can be loaded next."""
        search_path = loaded.variables.get("MODULEPATH", "")
        if search_path not in self._listings:
            self._listings[search_path] = self._query(loaded.variables, "-t", "avail")
        listing = self._listings[search_path]
        # Not directories, headings or aliases, and without marks such as `(default)` and ` <L>`.
        lines = re.findall(rf"^({MODULE})(?:\((?!@)[^)]*\))?(?: <[^>]*>)?$", listing, re.M)
        return list(dict.fromkeys(line for line in lines if not line.endswith("/")))

    def everything(self, loaded: Loaded) -> list[str]:
        """List all modules, with those that a hierarchy hides until another is loaded."""
        hidden = self._hierarchy or self.available(Loaded(dict(os.environ), loaded.purged))
        return list(dict.fromkeys([*self.available(loaded), *hidden]))

    def owner_of(self, directory: str, variable: str) -> str | None:
        """Return the module, of those that the user has loaded, that put a directory on a path."""
        modules = entries_of(os.environ, "LOADEDMODULES")
        shown = ((each, self._query(os.environ, "show", each)) for each in modules)
        return next((each for each, text in shown if _adds(text, directory, variable)), None)

    def sticky_bases(self, loaded: Loaded) -> list[str]:
        """List the modules that survive a purge and that the loaded ones rely on, topmost first.

        A site's base, such as `StdEnv/2020`, may be another one after the next login.
        """
        still = entries_of(loaded.variables, "LOADEDMODULES")
        survivors = [each for each in entries_of(loaded.purged, "LOADEDMODULES") if each in still]
        shown = {each: self._query(loaded.purged, "show", each) for each in reversed(survivors)}
        needed = {
            module
            for module, text in shown.items()
            if any(f"{module}/".startswith(f"{name}/") for name in loaded.asked)
            or any(_adds(text, each, "MODULEPATH") for each in loaded.module_directories)
        }
        pairs = [{a, b} for a in shown for b in shown if _loads(shown[a], b)]
        while related := [pair for pair in pairs if pair & needed and pair - needed]:
            needed = needed.union(*related)
        return [each for each in shown if each in needed]

    def _prerequisite_chains(self, name: str, loaded: Loaded) -> Iterator[Sequence[str]]:
        """Yield the lists of modules that may make a module loadable, best first."""
        yield ()
        user_loaded = entries_of(os.environ, "LOADEDMODULES")
        hierarchy = self._hierarchy.items()
        chains = [c for full, each in hierarchy if f"{full}/".startswith(f"{name}/") for c in each]
        # Keep to what is loaded already, then to the compiler that the user has chosen.
        yield from sorted(
            filter(None, chains),
            key=lambda chain: (len({*chain} - {*loaded.names}), len({*chain} - {*user_loaded})),
        )
        # Environment Modules cannot tell its hierarchy, so try what the user has loaded.
        if not self._hierarchy:
            yield from ([each] for each in user_loaded if each != name)

    @cached_property
    def _hierarchy(self) -> dict[str, list[list[str]]]:
        """Map each of Lmod's modules to the lists of modules that make it visible."""
        spider = Path(self.command).with_name("spider")
        variables = self.nothing.variables
        command = [str(spider), "-o", "spider-json", variables.get("MODULEPATH", "")]
        lines = process.ask(command, COMMAND_TIMEOUT, variables).output.splitlines()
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
        """Run a `module` command with some variables, and return the variables after it."""
        shell = shutil.which("bash") or "/bin/sh"
        with tempfile.NamedTemporaryFile(prefix="envkit-") as result:
            module = [self.command, "sh", *arguments]
            command = [shell, "-c", _APPLY_SCRIPT, "envkit", result.name, *module]
            outcome = process.run(command, env=variables, timeout=COMMAND_TIMEOUT)
            pairs = [os.fsdecode(each).partition("=") for each in result.read().split(b"\0")]
        # A purge "fails" when it leaves a site's sticky modules, as it should.
        if outcome.status and not (arguments == ("purge",) and pairs[1:]):
            detail = "\n".join([line for line in outcome.output.splitlines() if line.strip()][:4])
            message = f"`module {' '.join(arguments)}` {outcome.ending}."
            raise NotLoadedError(message, "Try it by hand, in a new shell.", detail)
        return {name: value for name, _, value in pairs if name}

    def _query(self, variables: Mapping[str, str], *arguments: str) -> str:
        """Return a `module` command's listing, which both systems write to standard error."""
        plain = {"LMOD_REDIRECT": "no", "LMOD_PAGER": "none", "MODULES_PAGER": ""}
        command = ["/bin/sh", "-c", '"$@" >/dev/null', "envkit", self.command, "sh", *arguments]
        return process.ask(command, COMMAND_TIMEOUT, {**variables, **plain}).output
