"""Record what programs can see of the command line, and compare two such records."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

CONTRACT = Path(__file__).with_name("contract.json")
TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
# Programs branch on these keys' values.
IDENTIFIERS = ("id", "state")


def read_contract():
    return json.loads(CONTRACT.read_text())


def commands_of(account):
    script = Path(__file__).with_name("print_commands.py")
    return json.loads(account.run(account.command[0], "-P", script).stdout)


def shape_of(document):
    """Map each path, like `.findings[].id`, to its types, and each identifier to its values.

    A key that only some of an array's objects have is also `absent`.
    """
    types, values = defaultdict(set), {}

    def visit(path, found):
        types[path or "."].update(TYPES[type(each)] for each in found)
        if path.rpartition(".")[2] in IDENTIFIERS:
            values[path] = sorted({each for each in found if isinstance(each, str)})
        if items := [item for each in found if isinstance(each, list) for item in each]:
            visit(f"{path}[]", items)
        objects = [each for each in found if isinstance(each, dict)]
        for key in {key for each in objects for key in each}:
            visit(f"{path}.{key}", [each[key] for each in objects if key in each])
            if not all(key in each for each in objects):
                types[f"{path}.{key}"].add("absent")

    visit("", [document])
    return {
        "keys": {path: "|".join(sorted(types[path])) for path in sorted(types)},
        "values": {path: values[path] for path in sorted(values) if values[path]},
    }


class Recorder:
    """Runs commands as one account, and keeps each one's exit status and the shape of its JSON."""

    def __init__(self, account):
        self.account, self.runs = account, {}

    def __call__(self, line, note="", **variables):
        """Run a line, split at its spaces. A note tells it from an earlier run of the same."""
        words = line.split()
        done = subprocess.run(
            [*self.account.command, *words],
            capture_output=True,
            timeout=300,
            **self.account.options(**variables),
        )
        run = {"status": done.returncode, "keys": {}, "values": {}}
        if "--json" in words:
            try:
                run |= shape_of(json.loads(done.stdout))
            except json.JSONDecodeError:
                raise AssertionError(f"{line}: not JSON\n{done.stdout}\n{done.stderr}") from None
        label = f"{line} ({note})" if note else line
        assert label not in self.runs, f"{label} needs a note"
        self.runs[label] = run


def run_differences(released, current):
    for label, old in released.items():
        if label not in current:
            yield f"{label}: is no longer run"
            continue
        new = current[label]
        if new["status"] != old["status"]:
            yield f"{label}: exits {new['status']}, not {old['status']}"
        for path, types in old["keys"].items():
            if path not in new["keys"]:
                yield f"{label}: {path} is gone"
            elif not types_fit(types, new["keys"][path]):
                yield f"{label}: {path} is {new['keys'][path]}, not {types}"
        for path, values in old["values"].items():
            for value in sorted(set(values) - set(new["values"].get(path, ()))):
                yield f"{label}: {path} is never {value!r}"


def types_fit(released, current):
    """Allow a gap to be filled, and no other change."""
    old, new = set(released.split("|")), set(current.split("|"))
    if old == {"null"}:
        return "absent" not in new
    return old - {"null", "absent"} <= new <= old


def command_differences(released, current):
    for command, old in released.items():
        if command not in current:
            yield f"{command} is gone"
            continue
        before, now = parameters_of(old), parameters_of(current[command])
        for name in before:
            if name in now:
                for change in parameter_differences(before[name], now[name]):
                    yield f"{command} {name} {change}"
            else:
                yield f"{command} {name} is gone"
        for name in now:
            if now[name]["required"] and not before.get(name, {}).get("required"):
                yield f"{command} {name} is now required"


def parameters_of(command):
    """Name options by their spelling, and arguments by their position."""
    numbered = enumerate(command["arguments"], 1)
    return command["options"] | {f"argument {number}": each for number, each in numbered}


def parameter_differences(old, new):
    if old["takes_value"] != new["takes_value"]:
        yield "now takes a value" if new["takes_value"] else "no longer takes a value"
    if old["repeats"] and not new["repeats"]:
        yield "no longer repeats"
    if new["choices"] and not (old["choices"] and set(old["choices"]) <= set(new["choices"])):
        yield f"takes only {new['choices']}, not {old['choices'] or 'any value'}"
