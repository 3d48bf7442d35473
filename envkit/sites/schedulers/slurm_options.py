"""Tell what each of sbatch's options, and each of its variables, decides."""

import contextlib
import re
from collections.abc import Mapping, Sequence

from envkit.errors import UsageError
from envkit.sites.schedulers.directives import words_of
from envkit.sites.units import clock_text, parse_time

_SHORT = {
    **{"A": "account", "a": "array", "C": "constraint", "c": "cpus-per-task", "G": "gpus"},
    **{"J": "job-name", "N": "nodes", "n": "ntasks", "o": "output", "p": "partition"},
    **{"q": "qos", "t": "time"},
}
# Options that exclude or overrule each other have one subject.
_SUBJECTS = {
    **{name: name for name in (*_SHORT.values(), "mail-user", "mail-type", "signal", "open-mode")},
    **dict.fromkeys(["ntasks-per-node", "tasks-per-node", "ntasks-per-gpu"], "ntasks"),
    **dict.fromkeys(["mem", "mem-per-cpu", "mem-per-gpu"], "mem"),
    **dict.fromkeys(["gpus-per-node", "gpus-per-task", "gpus-per-socket"], "gpus"),
    **dict.fromkeys(["requeue", "no-requeue"], "requeue"),
    "cpus-per-gpu": "cpus-per-task",
}
# sbatch(1) lists them. Each is named for its option, but for these.
_OPTION_OF_VARIABLE = {
    **{"TIMELIMIT": "time", "MEM_PER_NODE": "mem", "ARRAY_INX": "array"},
    # It would take part of the output away from the log.
    "ERROR": "output",
}
_DEFAULTS = {"ACCOUNT": "account", "QOS": "qos", "PARTITION": "partition", "TIMELIMIT": "time"}
_GRES = re.compile(r"(?<!\S)--gres[= ]+(\S+)")


def subjects_of(directive: str) -> set[str]:
    """Name what a directive decides, of the things that envkit's own directives do."""
    names = []
    for word in words_of(directive):
        if word.startswith("--"):
            names.append(word[2:].partition("=")[0])
        elif word.startswith("-"):
            names.append(_SHORT.get(word[1:2], ""))
    subjects = {_SUBJECTS[name] for name in names if name in _SUBJECTS}
    if any(re.search(r"(^|,)(gpu|none)\b", each) for each in _GRES.findall(directive)):
        subjects.add("gpus")
    return subjects


def with_one_gres(directives: Sequence[str]) -> list[str]:
    """Join the lines that are only a --gres, of which sbatch would take just the last."""
    found = [match for each in directives if (match := _GRES.fullmatch(each))]
    if len(found) < 2:
        return list(directives)
    others = [each for each in directives if not _GRES.fullmatch(each)]
    return [*others, f"--gres={','.join(dict.fromkeys(match[1] for match in found))}"]


def defaults_in(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the options of `envkit job` that the user's SBATCH_* variables have values for."""
    values = {option: variables.get(f"SBATCH_{name}", "") for name, option in _DEFAULTS.items()}
    return {option: value.strip() for option, value in values.items() if value.strip()}


def overriding_variables(directives: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """List the SBATCH_* variables that contradict a directive. sbatch prefers them."""
    decided = set().union(*map(subjects_of, directives))
    names = []
    for name, value in sorted(variables.items()):
        key = name.removeprefix("SBATCH_")
        option = _OPTION_OF_VARIABLE.get(key, key.lower().replace("_", "-"))
        subject = "gpus" if option == "gres" else _SUBJECTS.get(option)
        if key != name and subject in decided and not _says(directives, option, value):
            names.append(name)
    return names


def _says(directives: Sequence[str], option: str, value: str) -> bool:
    if option == "time":
        with contextlib.suppress(UsageError):
            value = clock_text(parse_time(value))
    return f"--{option}={value}" in directives
