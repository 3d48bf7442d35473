"""List the commands by task, and import only the one that is run."""

import importlib
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup


class Command(NamedTuple):
    """Names the function or Typer group of a command, as `module:name` in this package."""

    target: str
    summary: str


COMMAND_GROUPS = {
    "Make an environment": {
        "create": Command("create:create", "Build an environment, and prove that it loads."),
        "add": Command("add:add", "Add, upgrade or remove an environment's packages."),
        "matrix": Command("matrix:app", "List framework releases, and the GPUs that they run on."),
    },
    "Use it": {
        "activate": Command("activate:activate", "Print the command that enters an environment."),
        "run": Command("run_command:run", "Run a command in an environment."),
        "job": Command("job:job", "Write or submit a batch job."),
        "jobs": Command("jobs:app", "List your jobs, show a log, cancel or retry one."),
        "watch": Command("watch:watch", "Show whether a job is using its GPUs."),
        "shell": Command("interactive:shell", "Open a shell on a GPU node."),
        "serve": Command("interactive:serve", "Run Jupyter or TensorBoard on a node."),
        "kernel": Command("kernel:kernel", "Register an environment as a Jupyter kernel."),
        "prefetch": Command("prefetch:prefetch", "Fetch models and data sets for offline jobs."),
        "dask": Command("dask:dask", "Set what Dask's workers ask the scheduler for."),
        "modulefile": Command("modulefile:modulefile", "Let `module load` enter an environment."),
        "keras": Command("keras:app", "Move ~/.keras, or fetch data sets into it."),
    },
    "Find and fix faults": {
        "doctor": Command("doctor:doctor", "Check an environment, and train on each GPU."),
        "explain": Command("explain:explain", "Say how a job ended and why, or check a script."),
        "repair": Command("repair:repair", "Restore missing or altered files, as after a purge."),
    },
    "Manage environments": {
        "list": Command("listing:list_environments", "List your environments."),
        "info": Command("info:info", "Describe an environment."),
        "history": Command("history:history", "List the changes to an environment."),
        "rollback": Command("history:rollback", "Undo the last change to an environment."),
        "copy": Command("relocate:copy", "Make a second environment like one that exists."),
        "rename": Command("relocate:rename", "Give an environment another name."),
        "export": Command("export:export", "Write an environment as a lock, or for another tool."),
        "remove": Command("remove:remove", "Delete an environment."),
        "clean": Command("clean:clean", "Delete package caches and unused builds."),
    },
    "Labs and clusters": {
        "onboard": Command("onboard:onboard", "Set up your account from a lab's file."),
        "share": Command("relocate:share", "Let your group adopt an environment as it is."),
        "adopt": Command("adopt:adopt", "Use a lab's shared environment."),
        "lab": Command("lab:app", "Keep the file that onboards a lab's members."),
        "site": Command("site:app", "Show, check or draft the cluster's profile."),
        "lock": Command("lock:lock", "Lock the matrix's releases. For your own, see export."),
    },
}
COMMANDS = {name: command for group in COMMAND_GROUPS.values() for name, command in group.items()}


class LazyGroup(TyperGroup):
    """Holds only each command's summary until it is named, so that envkit starts quickly."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, command in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=command.summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load_command(args[0]), args[0])
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in COMMAND_GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), c.summary) for name, c in commands.items()])


def load_command(name: str) -> Any:
    """Import a command's module, and build its parser."""
    module, _, attribute = COMMANDS[name].target.partition(":")
    command = getattr(importlib.import_module(f"envkit.cli.{module}"), attribute)
    parent = typer.Typer(rich_markup_mode=None)
    if isinstance(command, typer.Typer):
        parent.add_typer(command, name=name)
    else:
        # Whatever follows NAME in `run` belongs to the user's command.
        parent.command(name, context_settings={"allow_interspersed_args": name != "run"})(command)
    return typer.main.get_group(parent).commands[name]
