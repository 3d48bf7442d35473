"""Spell the command that makes an environment anew."""

import shlex

from envkit.envs.home_copies import saved_lock_file
from envkit.envs.record import EnvRecord
from envkit.sites.profile import Modules
from envkit.sites.recognition import known_site


def rebuild_command(record: EnvRecord) -> str:
    """Return the `envkit create` command that builds an environment anew, as it was asked for."""
    words = ["envkit", "create"]
    if not record.has_module_framework:
        words.append(record.entry.exact_name)
    words += ["--prefix", record.prefix, "--force"]
    if record.name != record.entry.exact_name:
        words += ["--name", record.name]
    words += ["--kind", record.kind]
    if record.slim:
        words.append("--slim")
    if record.packed:
        words.append("--packed")
    if record.python != record.entry.python:
        words += ["--python", record.python]
    return shlex.join([*words, *_module_options(record), *_package_options(record)])


def _module_options(record: EnvRecord) -> list[str]:
    """Return --module and --cuda, also where they only override the site's defaults."""
    site = known_site()
    defaults = site.modules if site else Modules()
    words = []
    if record.modules and record.modules.asked:
        for module in record.modules.asked:
            words += ["--module", module]
    elif defaults.load:
        words += ["--module", "none"]
    if record.has_module_cuda:
        words += ["--cuda", "modules"]
    elif defaults.cuda == "modules":
        words += ["--cuda", "bundled"]
    return words


def _package_options(record: EnvRecord) -> list[str]:
    lock = saved_lock_file(record)
    # The saved lock has the exact versions, where a list would be long or would not say them.
    is_short = len(record.requested) < 4 and not any("://" in each for each in record.requested)
    if lock and (not is_short or record.extras or record.entry.local_version):
        return ["--file", str(lock)]
    return [word for each in record.requested for word in ("--with", each)]
