"""Fetch Keras's data sets and weights on the login node, for jobs on nodes that have no network."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envkit.activation.runner import EnvRunner, entrance_of, require_activatable
from envkit.compat.packages import ecosystem_of
from envkit.envs.catalog import reference_to
from envkit.envs.home_copies import lock_of_record
from envkit.envs.layers import flatten_layer
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.inspection.framework_probe import ending_of, probe_framework
from envkit.keras.directory import keras_dir, link_if_absent
from envkit.progress import Progress
from envkit.registries.credentials import without_credentials
from envkit.system.probe import Report

FETCH_SECONDS = 3600
NETWORK_HINT = "Run this on a node with a network, usually the login node, or set HTTPS_PROXY."
_PARTS = ("datasets", "models")


def datasets_directory(record: EnvRecord, progress: Progress, *, dry_run: bool) -> Path:
    """Return the directory where jobs will look for data sets, linking ~/.keras if it is absent."""
    keras = keras_dir()
    if keras.state == "absent" and not dry_run:
        link_if_absent(record.layout.keras, progress)
        keras = keras_dir()
    elif keras.state == "absent":
        return record.layout.keras / "datasets"
    if keras.target is None:
        raise EnvkitError(
            f"{keras}, so jobs would not find the data sets on the prefix.",
            "First run: envkit keras link",
        )
    return keras.target / "datasets"


def has_keras(record: EnvRecord) -> bool:
    """Tell whether an environment has Keras, as a part of its framework or as a package."""
    if ecosystem_of(record.entry).has_own_keras:
        return True
    _, lock = flatten_layer(record, lock_of_record(record))
    return any(package.name == "keras" for package in lock.pypi)


def fetch_into_keras(record: EnvRecord, wanted: Sequence[str], directory: Path) -> list[Path]:
    """Fetch data sets and models' weights into a Keras directory, and return what is new there.

    Keras takes a cut-off download for a whole one where it has no hash, so it works in a directory
    of links to what is there already, and only finished files are moved in.
    """
    names = list(dict.fromkeys(each.strip().lower().replace("-", "_") for each in wanted))
    script = require_activatable(record)
    if not has_keras(record):
        hint = f"Add it: envkit add {reference_to(record)} keras"
        raise EnvkitError(f"{record.name} has no Keras.", hint)
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".envkit-", dir=directory) as temporary:
        home = Path(temporary)
        staging = home / "keras"
        (home / ".keras").symlink_to(staging)
        for part in _PARTS:
            (staging / part).mkdir(parents=True)
            for existing in (directory / part).glob("*"):
                (staging / part / existing.name).symlink_to(existing)
        variables = {"HOME": temporary, "CUDA_VISIBLE_DEVICES": ""}
        runner = EnvRunner(
            record.path, script, home, variables, entrance=entrance_of(record, record.path)
        )
        report = probe_framework(record.entry, runner, {"datasets": names}, FETCH_SECONDS)
        _require_fetched(record, names, report)
        found = (path for part in _PARTS for path in (staging / part).iterdir())
        new = sorted(path.relative_to(staging) for path in found if not path.is_symlink())
        # What a job has put there meanwhile stays.
        new = [path for path in new if not os.path.lexists(directory / path)]
        for path in new:
            (directory / path).parent.mkdir(exist_ok=True)
            (staging / path).rename(directory / path)
    return [directory / path for path in new]


def _require_fetched(record: EnvRecord, names: list[str], report: Report) -> None:
    offered = report.first("datasets") or {"known": [], "models": []}
    known = [*offered["known"], *offered["models"]]
    if known and (unknown := [name for name in names if name not in known]):
        raise UsageError(
            f"{record.entry.title}'s Keras has no data set or model {unknown[0][:60]!r}.",
            f"{did_you_mean(unknown[0], known)}It has {', '.join(offered['known'])}, and the "
            "models of keras.applications.",
        )
    fetched = report.all("fetched")
    if failed := next((each for each in fetched if "error" in each), None):
        raise EnvkitError(
            f"Cannot fetch {failed['name']}.",
            NETWORK_HINT,
            without_credentials(failed["error"]),
        )
    if len(fetched) < len(names):
        raise EnvkitError(
            f"Keras {ending_of(report.outcome)} before it had the data sets.",
            f"Check the environment: envkit doctor {reference_to(record)}",
            report.outcome.tail(8),
        )
