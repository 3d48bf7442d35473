"""envkit clean"""

import os

from envkit.cli import options, output


def clean(
    prefix: options.PrefixOption = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Delete package caches and abandoned builds. Environments keep working.

    Without --prefix: on the default prefixes, and wherever you have an environment.
    """
    from envkit.cli.progress import Lines
    from envkit.envs import catalog
    from envkit.envs.prefix import Prefix
    from envkit.progress import size_text
    from envkit.sites.storage import choose_prefix, default_prefixes
    from envkit.workflows import remove

    if prefix is None:
        prefixes = [Prefix(each.path) for each in default_prefixes()]
        prefixes += [record.layout for record in catalog.everything()]
    else:
        prefixes = [Prefix(choose_prefix(prefix).path)]
    freed = {
        each.path: remove.clean(each, Lines(), dry_run=dry_run)
        for each in dict.fromkeys(prefixes)
        if each.builds.is_dir() and os.access(each.builds, os.W_OK)
    }
    if as_json:
        output.print_json([{"prefix": path, "bytes": size} for path, size in freed.items()])
        return
    for path, size in freed.items():
        output.say(f"{'Would free' if dry_run else 'Freed'} {size_text(size)} in {path}")
    if not freed:
        output.say("There is nothing of envkit's to clean. Is it under another --prefix?")
