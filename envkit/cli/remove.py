"""envkit remove"""

import shlex

from envkit.cli import options, output


def remove(
    name: options.Name,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Delete an environment, and whatever was installed into it."""
    from envkit.cli.progress import Lines
    from envkit.doctor.remote import submit as visit
    from envkit.envs import catalog
    from envkit.workflows import remove as workflow

    record = catalog.find(name)
    is_gone = False
    if not dry_run:
        others = ", which the group may be using" * bool(record.shared)
        output.confirm(f"Delete {record.name} at {record.path}{others}?", yes=yes)
        visit.cancel_all(record)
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
