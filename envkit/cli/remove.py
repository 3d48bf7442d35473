"""envkit remove"""

import contextlib
import shlex

from envkit.cli import options, output
from envkit.errors import EnvkitError


def remove(
    name: options.Name,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Delete an environment, and whatever was installed into it."""
    from envkit.cli.bars import Lines
    from envkit.doctor import visit
    from envkit.envs import catalog
    from envkit.envs import remove as workflow

    record = catalog.find(name)
    is_gone = False
    if not dry_run:
        output.confirm(f"Delete {record.name} at {record.path}?", yes=yes)
        for sent in visit.open_visits(record):
            # Its job would only fail. Where no scheduler answers, it is left to.
            with contextlib.suppress(EnvkitError):
                visit.cancel(sent)
        is_gone = workflow.remove(record, Lines())
    if as_json:
        output.print_json({"name": record.name, "path": record.path, "removed": is_gone})
    elif dry_run:
        output.say(f"Would delete {record.name} at {record.path}")
    elif not is_gone:
        output.say(f"Forgot {record.name}. No files were deleted.")
    else:
        output.say(f"Deleted {record.name}. Its downloads are still cached; to free them:")
        print(f"  envkit clean --prefix {shlex.quote(record.prefix)}")
